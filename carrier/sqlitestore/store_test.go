package sqlitestore_test

import (
	"path/filepath"
	"testing"

	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/carrier/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), "carrier.db")
		return func() (storetest.Store, error) { return sqlitestore.Open(path) }
	})
}
