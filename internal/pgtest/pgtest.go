// Package pgtest gives a test its own part of the PostgreSQL that .ci/postgres.sh
// starts.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
)

// URL returns the URL of an empty schema, which is dropped when the test ends.
func URL(tb testing.TB) string {
	tb.Helper()
	server := testkit.Env(tb, "PILLAR_TEST_POSTGRES", "source .ci/postgres.sh")
	schema := "test_" + strings.ToLower(rand.Text())
	Exec(tb, server, "CREATE SCHEMA "+schema)
	tb.Cleanup(func() { Exec(tb, server, "DROP SCHEMA "+schema+" CASCADE") })
	return With(With(server, "search_path", schema), "application_name", schema)
}

// With adds a parameter to a database URL.
func With(database, name, value string) string {
	separator := "?"
	if strings.Contains(database, "?") {
		separator = "&"
	}
	return database + separator + name + "=" + url.PathEscape(value)
}

// Exec runs SQL statements on a connection of their own.
func Exec(tb testing.TB, database, statements string) {
	tb.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, database)
	require.NoError(tb, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	require.NoError(tb, err)
}

// Behind puts a proxy in front of a database. It returns the URL that leads through
// the proxy, and the address that the proxy forwards to.
func Behind(tb testing.TB, database string) (proxy *testkit.Proxy, proxied, target string) {
	tb.Helper()
	parsed, err := url.Parse(database)
	require.NoError(tb, err)
	target = parsed.Host
	proxy = testkit.NewProxy(tb, target)
	parsed.Host = proxy.Addr
	return proxy, parsed.String(), target
}
