package storetest_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/carrier/storetest"
)

// An opener comes back to the same data, which lets the suite check restarts.
func ExampleOpener() {
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	var open storetest.Opener = func() (storetest.Store, error) {
		return sqlitestore.Open(filepath.Join(dir, "carrier.db"))
	}

	var salts [2][]byte
	for i := range salts {
		store, err := open()
		if err != nil {
			log.Fatal(err)
		}
		salts[i] = store.Salt()
		store.Close()
	}
	fmt.Println(bytes.Equal(salts[0], salts[1]))
	// Output: true
}
