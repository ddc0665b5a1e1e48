package directory_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/tier"
)

func TestThreeFailuresUnlistAndOnePassRelists(t *testing.T) {
	for _, test := range []struct {
		want, path string
		handler    http.HandlerFunc
	}{
		{"seed-unreachable", "/", hang},
		{"seed-unhealthy", "/v1/health", saying(503, `{"ok": false}`)},
		{"seed-unhealthy", "/v1/health", saying(200, `{}`)},
		{"carrier-full", "/v1/envelopes", saying(503, `{"accepted": false, "reason": "carrier-full"}`)},
		{"probe-refused", "/v1/envelopes", saying(400, `{"accepted": false, "reason": "words of its own"}`)},
		{"probe-mail-lost", "/v1/envelopes", saying(202, `{"accepted": true, "seq": 1}`)},
		{"probe-mail-lost", "/v1/inbox", saying(200, `{"envelopes": [{"seq": 1, "envelope": {}}]}`)},
		{"seed-unreachable", "/v1/inbox", saying(200, `{"envelopes": [`+strings.Repeat(" ", 1<<20)+`]}`)},
		{"seed-unreachable", "/v1/inbox", hang},
	} {
		t.Run(test.want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMesh(t).run()
				s := m.enrol("seed")
				s.Intercept(answering(test.path, test.handler))
				pass(2*interval + time.Minute)
				assert.Len(t, m.listing().Seeds, 1)

				pass(interval)
				assert.Empty(t, m.listing().Seeds)
				status := m.status(s.id)
				assert.True(t, status.Demoted)
				assert.Equal(t, test.want, status.LastFailure)

				s.Intercept(nil)
				pass(interval)
				require.Len(t, m.listing().Seeds, 1)
				assert.InDelta(t, 0.4, m.status(s.id).Uptime, 1e-9)
			})
		})
	}
}

func TestHangingSeedsDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, fleet).run()
		for i := range 20 {
			m.enrol(fmt.Sprint("slow ", i)).Intercept(answering("/", hang))
		}
		good := m.enrol("good")
		pass(interval)

		assert.Equal(t, 2, m.status(good.id).RoundTrips)
		assert.Zero(t, m.server.Stats().ProbesFailed, "the others are still hanging")
		pass(20 * time.Second)
		assert.EqualValues(t, 20, m.server.Stats().ProbesFailed)
	})
}

func TestSeedsAreListedByRungAndThenByRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, func(config *directory.ServerConfig) { config.ProbeInterval = time.Hour }).run()
		flaky, dark, steady := m.enrol("flaky"), m.enrol("dark"), m.enrol("steady")
		flaky.Stop()
		dark.Stop()
		pass(2 * time.Hour)
		flaky.Start()
		pass(22 * time.Hour)
		newcomer := m.enrol("newcomer")

		assert.Equal(t, []string{steady.URL, flaky.URL, newcomer.URL}, m.listing().Carriers(0))
		assert.Equal(t, []string{"95.0% uptime"}, m.status(flaky.id).Next.Needs())
		all, err := m.client.Seeds(t.Context())
		require.NoError(t, err)
		require.Len(t, all, 4)
		assert.Equal(t, dark.URL, all[3].URL)
		assert.Equal(t, map[tier.Rung]int{tier.Steady: 1, tier.Probation: 2}, m.server.Stats().Listed)

		pass(time.Hour)
		_, err = m.client.Status(t.Context(), dark.id.UUAID())
		assert.ErrorIs(t, err, directory.ErrUnknownSeed, "a seed that never served is forgotten after a day")
	})
}

func TestARestartNeitherCountsAgainstASeedNorEarnsItAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, func(config *directory.ServerConfig) { config.Path = filepath.Join(t.TempDir(), "directory.db") }).run()
		s := m.enrol("seed")
		restart := func() {
			require.NoError(t, m.server.Close())
			status, _ := m.request(http.MethodGet, "/v1/health", "")
			require.Equal(t, http.StatusServiceUnavailable, status)
			s.Intercept(nil)
			m.open()
			m.run()
			status, _ = m.request(http.MethodGet, "/v1/health", "")
			require.Equal(t, http.StatusOK, status)
		}
		restart()
		assert.Equal(t, 1, m.status(s.id).Probes)

		s.Intercept(answering("/", hang))
		pass(interval + time.Second)
		restart()
		status := m.status(s.id)
		assert.Equal(t, []int{2, 2}, []int{status.Probes, status.RoundTrips})
	})
}

func TestTheFirstStoredFormatOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/directory-v1.sqlite")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "directory.db")
	require.NoError(t, os.WriteFile(path, fixture, 0o600))

	synctest.Test(t, func(t *testing.T) {
		m, id, start := newMesh(t, func(config *directory.ServerConfig) { config.Path = path }), testkit.Identity(t, "seed"), time.Now().UTC()
		time.Sleep(day + interval)
		status := m.status(id)
		status.Next = nil
		assert.Equal(t, &directory.Status{
			URL: "https://server-2.test", UUAID: id.UUAID(), PublicKey: id.PublicKey(),
			Rung: tier.Steady, Uptime: 145.0 / 146, Operator: "owner", Region: "eu",
			Listed: true, EnrolledAt: start, PassedAt: start.Add(day), ProbedAt: start.Add(day + interval),
			Probes: 146, RoundTrips: 145, ConsecutiveFailures: 1, LastFailure: "seed-unreachable",
		}, status)

		time.Sleep(directory.GrantLifetime)
		_, err := m.client.Grant(t.Context(), id.UUAID())
		assert.ErrorIs(t, err, directory.ErrNoGrant, "without probes nothing is renewed")
	})
}
