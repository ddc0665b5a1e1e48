package mailbox_test

import (
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/tier"
)

func TestARunningAgentTakesUpARenewedGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, dir := carriertest.New(t), t.TempDir()
		var presented atomic.Value
		c.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				presented.Store(r.Header.Get("x-pillar-tier-grant"))
				next.ServeHTTP(w, r)
			})
		})
		agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{Carriers: []string{c.URL}, HTTPClient: c.HTTPClient()})
		require.NoError(t, err)
		defer agent.Close()
		go func() { _ = agent.Run(t.Context()) }()

		var grant *tier.Grant
		for range 2 {
			grant, err = tier.Issue(testkit.Identity(t, "issuer"), tier.Draft{Holder: agent.Peer().UUAID, Tier: tier.Org, Expires: time.Now().Add(time.Hour)})
			require.NoError(t, err)
			require.NoError(t, mailbox.Home(dir).InstallGrant(grant))
			time.Sleep(2 * time.Minute)
			assert.Equal(t, grant.Header(), presented.Load())
		}

		require.NoError(t, os.WriteFile(filepath.Join(dir, "tier-grant.json"), []byte("{"), 0o600))
		time.Sleep(2 * time.Minute)
		assert.Equal(t, grant.Header(), presented.Load(), "a broken file leaves the last grant in use")
	})
}
