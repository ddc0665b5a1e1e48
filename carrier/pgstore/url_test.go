package pgstore

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/pgtest"
)

func TestBadURLNamesItsCauseAndNotThePassword(t *testing.T) {
	server, err := url.Parse(pgtest.URL(t))
	require.NoError(t, err)
	proxy, _, _ := pgtest.Behind(t, server.String())
	proxy.Point("")
	password, _ := server.User.Password()
	fill := strings.NewReplacer("HOST", server.Host, "DEAD", proxy.Addr, "USER", server.User.String())

	for text, cause := range map[string]string{
		"postgres://pillar:hush@HOST/postgres":            "password authentication failed",
		" POSTGRES://pillar@HOST/postgres?password=hush ": "password authentication failed",
		"postgres://USER@HOST/absent":                     `database "absent" does not exist`,
		"postgres://USER@HOST/postgres?search_path=none":  "no schema has been selected",
		"postgres://pillar:hush@DEAD/postgres":            "failed to connect",
		"postgres://pillar:hush@127.0.0.1:port/postgres":  "invalid port",
		"postgres://pillar:hush/postgres":                 "invalid port",
		"postgres://pillar:hush@HOST/?sslmode=always":     "sslmode is invalid",
		"postgres://pillar:hush@HOST/?pool_max_conns=0":   "pool_max_conns",
		"postgres://pillar@HOST/?password=a&hush":         "PGPASSWORD",
		"postgres://pillar:1/hush@HOST/postgres":          "%2F",
		"postgres://pillar:a@hush@HOST/postgres":          "%40",
		"postgres://pillar:hush%zz@HOST/postgres":         "%25",
		"postgres:/pillar:hush@HOST/postgres":             "begins with postgres://",
		"user=pillar password=hush":                       "begins with postgres://",
	} {
		_, err := Open(t.Context(), fill.Replace(text), Config{})
		if assert.ErrorContains(t, err, cause, text) {
			assert.NotContains(t, err.Error(), "hush", text)
			assert.NotContains(t, err.Error(), password, text)
		}
	}
}

// Whatever is typed as the password is either refused in silence or stays the password.
func FuzzPassword(f *testing.F) {
	for _, seed := range []string{"", "a%40b", "1/", "@", "?x=", "#", "%", "[", ":", ",", "\x00", "%00", "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		config, err := parseURL("postgres://pillar:hush" + typed + "hush@127.0.0.1:1/mail")
		if err != nil {
			require.NotContains(t, err.Error(), "hush")
			return
		}
		got := config.ConnConfig
		require.Equal(t, []string{"pillar", "127.0.0.1", "mail"}, []string{got.User, got.Host, got.Database})
	})
}
