package push_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/internal/testkit"
)

func onDisk(t *testing.T) func(*push.ServerConfig) {
	return func(config *push.ServerConfig) { config.Path = filepath.Join(t.TempDir(), "push.db") }
}

func TestOneDevicesShortTokenDoesNotEndAnothersWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		promised := r.register(r.registration("phone")).Watched
		kiosk := r.registration("kiosk")
		kiosk.Lifetime = time.Minute
		assert.Equal(t, promised, r.register(kiosk).Watched)

		r.after(2 * time.Minute)
		r.send()
		assert.Contains(t, r.after(0), "phone 1")
	})
}

func TestAFileOfAnotherKeysTokensIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, onDisk(t))
		registration := r.registration("phone")
		registration.Lifetime = time.Minute
		r.register(registration)
		require.NoError(t, r.server.Close())

		rightKey := r.config.Identity.PublicKey()
		r.config.Identity = testkit.Identity(t, "minted by mistake")
		server, err := push.NewServer(r.config)
		if !assert.ErrorContains(t, err, rightKey.String()) {
			require.NoError(t, server.Close())
		}

		time.Sleep(2 * time.Minute)
		r.open() // The tokens have run out.
	})
}

func TestAFloodOfMailIsNotRememberedWithoutBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, onDisk(t)).run()
		r.register(r.registration("phone"))
		conn := must(sqlite.OpenConn(r.config.Path))
		defer conn.Close()
		require.NoError(t, sqlitex.Execute(conn, `WITH RECURSIVE flood (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM flood LIMIT 10500)
			INSERT INTO seen SELECT id, n, registered_at FROM flood, identities`, nil))

		r.after(time.Second)
		r.send()
		assert.Equal(t, []string{"phone 1"}, r.after(time.Minute), "the newest are still known")
		assert.Equal(t, 10_000, must(sqlitex.ResultInt(conn.Prep("SELECT count(*) FROM seen"))))
	})
}
