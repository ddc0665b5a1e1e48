package directory_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

func fleet(config *directory.ServerConfig) { config.Limits = directory.FleetLimits() }

func (m *mesh) seedInfo(s *seed) string {
	response, err := m.network.HTTPClient().Get(s.URL + "/v1/seed-info")
	require.NoError(m.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(m.t, err)
	return string(body)
}

func signedBy(t *testing.T, id *keychain.Identity, url, operator string) string {
	body, err := signed.Sign(id, struct {
		Version  string `json:"version"`
		URL      string `json:"url"`
		Operator string `json:"operator"`
		TS       int64  `json:"ts"`
	}{"pillar-seed-announce/1", url, operator, time.Now().UnixMilli()}, "sig")
	require.NoError(t, err)
	return string(body)
}

func TestAnEnrolledSeedIsListedBesideTheOperatorsAgents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		alice := testkit.Identity(t, "alice").Peer()
		m := newMesh(t, func(config *directory.ServerConfig) {
			config.Carrier, config.Agents = "https://Hub.test/", []keychain.Peer{alice}
		}).run()
		s := m.newSeed("seed")

		status, code := m.request(http.MethodPost, "/v1/seeds", bare(strings.ToUpper(s.URL)+"/"))
		require.Equal(t, http.StatusCreated, status, code)
		synctest.Wait()

		assert.Equal(t, &directory.Listing{
			Protocol: "UACP/1.0",
			Carrier:  "https://hub.test",
			Issuer:   m.config.Identity.PublicKey(),
			Agents:   []keychain.Peer{alice},
			Seeds: []directory.Seed{{
				URL: s.URL, UUAID: s.id.UUAID(), PublicKey: s.id.PublicKey(),
				Rung: tier.Probation, Uptime: 1, Operator: "stranger", Region: "mars",
			}},
		}, m.listing())
		assert.Equal(t, []string{"24 more hours", "19 more probes", "9 more round trips"}, m.status(s.id).Next.Needs())
		_, err := m.client.Grant(t.Context(), s.id.UUAID())
		assert.ErrorIs(t, err, directory.ErrNoGrant)
	})
}

func TestMalformedRequestsGetACode(t *testing.T) {
	m := newMesh(t, fleet)
	url := m.newSeed("seed").URL
	for body, want := range map[string]string{
		``:                         "bad-json",
		`{"url": "a", "url": "b"}`: "bad-json",
		strings.Repeat("[", 1000):  "bad-json",
		strings.Repeat(" ", 5000):  "body-too-large",
		`null`:                     "bad-enrolment",
		`{"url": 1}`:               "bad-enrolment",
		`{}`:                       "bad-enrolment:url",
		bare("ftp://seed.test"):    "bad-enrolment:url",
		bare(url + "?x="):          "bad-enrolment:url",
		bare(url + "/" + strings.Repeat("a", 256)):                            "bad-enrolment:url",
		`{"url": "` + url + `", "operator": "a\u001b[2Jb"}`:                   "bad-enrolment:operator",
		`{"url": "` + url + `", "region": "` + strings.Repeat("a", 65) + `"}`: "bad-enrolment:region",
		`{"url": "` + url + `", "sig": "00"}`:                                 "bad-enrolment:version",
	} {
		assert.Equal(t, want, m.post(body), "%.60s", body)
	}
	for path, want := range map[string]string{
		"/v1/seeds/nobody": "bad-uuaid",
		"/v1/seeds/" + testkit.Identity(t, "bob").String() + "/grant": "unknown-seed",
		"/v1/envelopes": "not-found",
	} {
		_, code := m.request(http.MethodGet, path, "")
		assert.Equal(t, want, code)
	}
	stats := m.server.Stats()
	assert.Zero(t, stats.Seeds)
	assert.EqualValues(t, 9, stats.Refusals["bad-enrolment"])
}

func TestAdmissionIsAFreshSeedInfoThatNamesTheURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, fleet)
		s, other := m.newSeed("seed"), m.newSeed("other")
		old := m.seedInfo(s)
		time.Sleep(6 * time.Minute)
		fresh := m.seedInfo(s)

		for _, test := range []struct {
			name, want string
			seedInfo   http.HandlerFunc
		}{
			{"another's", "seed-url-mismatch", saying(200, m.seedInfo(other))},
			{"altered", "seed-info-invalid", saying(200, strings.Replace(m.seedInfo(other), other.URL, s.URL, 1))},
			{"old", "clock-skew", saying(200, old)},
			{"a web page", "seed-info-invalid", saying(200, "<html>")},
			{"a refusal", "seed-unreachable", saying(403, `{"error": "private-detail", "fix": "private"}`)},
			{"oversized", "seed-unreachable", saying(200, fresh+strings.Repeat(" ", 64<<10))},
			{"hanging", "seed-unreachable", hang},
			{"redirected", "seed-unreachable", http.RedirectHandler(m.network.Serve(saying(200, fresh)), http.StatusFound).ServeHTTP},
		} {
			s.Intercept(answering("/v1/seed-info", test.seedInfo))
			started := time.Now()
			assert.Equal(t, test.want, m.post(bare(s.URL)), test.name)
			assert.LessOrEqual(t, time.Since(started), 20*time.Second)
		}
		assert.Empty(t, m.listing().Seeds)
	})
}

func TestByDefaultTheDirectoryDialsNoPrivateAddress(t *testing.T) {
	var connections atomic.Int64
	own := httptest.NewUnstartedServer(http.NotFoundHandler())
	own.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	own.Start()
	defer own.Close()

	guarded := newMesh(t, func(config *directory.ServerConfig) { config.AllowPrivate, config.HTTPClient = false, nil })
	assert.Equal(t, "address-not-public", guarded.post(bare("https://"+own.Listener.Addr().String())))
	assert.Equal(t, "address-not-public", guarded.post(bare(own.URL)))
	assert.Zero(t, connections.Load())

	private := newMesh(t, func(config *directory.ServerConfig) { config.HTTPClient = nil })
	assert.Equal(t, "seed-unreachable", private.post(bare(own.URL)))
	assert.NotZero(t, connections.Load())

	_, err := directory.NewServer(directory.ServerConfig{Path: ":memory:", Identity: guarded.config.Identity, HTTPClient: own.Client()})
	assert.ErrorContains(t, err, "needs AllowPrivate")
}

func TestAStrangerCannotChangeARecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, fleet).run()
		s := m.enrol("seed")
		pass(time.Hour)
		earlier := signedBy(t, s.id, s.URL, "earlier")
		pass(time.Second)
		require.Empty(t, m.post(signedBy(t, s.id, s.URL, "later")))
		before := m.status(s.id)
		require.Equal(t, "later", before.Operator)
		require.Equal(t, 7, before.Probes)

		assert.Empty(t, m.post(bare(s.URL)))
		assert.Empty(t, m.post(earlier))
		assert.Equal(t, "bad-signature", m.post(signedBy(t, testkit.Identity(t, "stranger"), s.URL, "stranger")))
		assert.Equal(t, "seed-moved", m.post(bare(m.newSeed("seed").URL)), "the same key, serving a second URL")
		pass(6 * time.Minute)
		assert.Equal(t, "clock-skew", m.post(earlier))

		after := m.status(s.id)
		before.Next, after.Next = nil, nil
		assert.Equal(t, before, after)
	})
}

func TestASeedTakesItsRecordToANewURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t).run()
		first := m.enrol("seed")
		pass(time.Hour)
		first.Stop()
		second := m.enrol("seed")
		pass(time.Hour)

		status := m.status(second.id)
		assert.Equal(t, second.URL, status.URL)
		assert.Equal(t, 13, status.RoundTrips)
		assert.Equal(t, []string{second.URL}, m.listing().Carriers(0))
	})
}

func TestTheNextHolderOfAURLInheritsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t).run()
		s := m.enrol("first")
		first := s.id
		pass(day + time.Minute)
		require.Equal(t, tier.Steady, m.status(first).Rung)

		s.id = testkit.Identity(t, "second")
		s.Wipe()
		_, err := m.announce(s)
		require.NoError(t, err)
		seeds := m.listing().Seeds
		require.Len(t, seeds, 1)
		assert.Equal(t, s.id.UUAID(), seeds[0].UUAID)
		assert.Equal(t, tier.Probation, seeds[0].Rung)

		pass(time.Hour)
		status := m.status(first)
		assert.Equal(t, 145, status.RoundTrips, "the first holder's record is kept")
		assert.Equal(t, "seed-key-changed", status.LastFailure)
		assert.False(t, status.Listed)
	})
}

func TestEnrolmentIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, func(config *directory.ServerConfig) {
			config.Limits = directory.Limits{Seeds: 3, EnrolmentsPerNetwork: 4, NewSeedsPerNetwork: 2}
		})
		var seeds []*seed
		for i := range 4 {
			seeds = append(seeds, m.newSeed(fmt.Sprint("seed ", i)))
		}
		announce := func(i int) error {
			_, err := m.announce(seeds[i])
			return err
		}
		require.NoError(t, announce(0))
		require.NoError(t, announce(1))
		assert.ErrorContains(t, announce(2), "share of new seeds")
		require.NoError(t, announce(0))
		assert.ErrorIs(t, announce(0), refusal.ErrRateLimited)

		time.Sleep(day)
		require.NoError(t, announce(2))
		assert.ErrorIs(t, announce(3), directory.ErrFull)
		assert.NoError(t, announce(0), "a full directory still hears its own seeds")
	})
}

func TestEnrolmentsThatHangAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t, fleet)
		slow := m.network.Serve(http.HandlerFunc(hang))
		for range 256 {
			go m.post(bare(slow))
		}
		synctest.Wait()
		assert.Equal(t, "busy", m.post(bare(slow)))
		pass(20 * time.Second)
		m.enrol("seed")
	})
}

func FuzzEnrolment(f *testing.F) {
	m := newMesh(f, fleet)
	f.Add(bare(m.newSeed("seed").URL))
	f.Add(`{"version": "pillar-seed-announce/1", "url": "https://server-2.test", "ts": 1, "sig": ""}`)
	f.Fuzz(func(t *testing.T, body string) {
		reply := httptest.NewRecorder()
		m.server.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/v1/seeds", strings.NewReader(body)))
		require.Less(t, reply.Code, http.StatusInternalServerError, reply.Body.String())
	})
}
