package carrier_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/keychain"
)

// The time that a client takes for 64 KiB.
const (
	slow    = 1900 * time.Millisecond
	stalled = time.Hour
)

// link is a client's connection, which takes pause for each 64 KiB after the first 64 KiB
// of an upload. A deadline of now breaks it.
type link struct {
	*httptest.ResponseRecorder
	open     context.Context
	breakOff context.CancelFunc
	pause    time.Duration
}

func (l link) move(size int) (int, error) {
	select {
	case <-time.After(l.pause * time.Duration(size) / (64 << 10)):
		return size, nil
	case <-l.open.Done():
		return 0, os.ErrDeadlineExceeded
	}
}

func (l link) Read(p []byte) (int, error)  { return l.move(min(len(p), 16<<10)) }
func (l link) Write(p []byte) (int, error) { return l.move(len(p)) }

func (l link) SetWriteDeadline(at time.Time) error { return l.SetReadDeadline(at) }

func (l link) SetReadDeadline(at time.Time) error {
	if !at.After(time.Now()) {
		l.breakOff()
	}
	return nil
}

// occupy has count clients make a request over such links, until end is called. An upload
// announces no length, and so counts as 4 MiB. left says how many are still there.
func occupy(t *testing.T, c *carriertest.Carrier, count int, pause time.Duration, request func()) (end func(), left func() int) {
	t.Helper()
	all, hangUp := context.WithCancel(t.Context())
	there := make(chan struct{}, count)
	c.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			there <- struct{}{}
			defer func() { <-there }()
			l := link{ResponseRecorder: httptest.NewRecorder(), pause: pause}
			l.open, l.breakOff = context.WithCancel(all)
			if r.Method == http.MethodPost {
				r.Body, r.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(strings.Repeat(" ", 64<<10)), l)), -1
			}
			next.ServeHTTP(l, r)
		})
	})
	var clients sync.WaitGroup
	for range count {
		clients.Go(request)
		synctest.Wait()
	}
	c.Intercept(nil)
	end = func() {
		hangUp()
		clients.Wait()
	}
	t.Cleanup(end)
	return end, func() int { return len(there) }
}

func uploading(t *testing.T, c *carriertest.Carrier) func() {
	return func() {
		if response, err := c.HTTPClient().Post(c.URL+"/v1/envelopes", "", nil); assert.NoError(t, err) {
			response.Body.Close()
		}
	}
}

func reading(t *testing.T, c *carriertest.Carrier, reader *keychain.Identity) func() {
	return func() { _, _ = c.Client(reader).Fetch(t.Context(), c.URL, carrier.Query{}) }
}

// timed gives a request's verdict and how long it took.
func timed(request func() answer) string {
	start := time.Now()
	return fmt.Sprint(request().verdict(), " after ", time.Since(start))
}

func sending(t *testing.T, c *carriertest.Carrier, address string, size int) func() answer {
	return func() answer { return post(t, c, make([]byte, size), from, address) }
}

func TestLargeUploadsWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := public(t, carrier.Limits{RefusalsPerNetwork: 2})
		end, _ := occupy(t, c, 7, slow, uploading(t, c))
		for range 3 {
			assert.Equal(t, "503 busy after 5s", timed(sending(t, c, "127.0.0.1", 2<<20)), "the network has its quarter")
		}
		assert.Equal(t, "400 bad-json after 0s", timed(sending(t, c, "127.0.0.1", 1000)))
		assert.Equal(t, "400 bad-json after 0s", timed(sending(t, c, "10.0.0.2", 2<<20)))

		c.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.ProtoMajor = 2
				next.ServeHTTP(w, r)
			})
		})
		assert.Equal(t, "503 busy after 1s", timed(sending(t, c, "127.0.0.1", 2<<20)), "it would hold up its connection")
		c.Intercept(nil)

		time.AfterFunc(time.Second, end)
		assert.Equal(t, "429 rate-limited after 1s", timed(sending(t, c, "127.0.0.1", 2<<20)))
	})
}

func TestAllNetworksShareTheMemoryForUploads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := public(t, carrier.FleetLimits())
		end, _ := occupy(t, c, 31, slow, uploading(t, c))
		assert.Equal(t, "503 busy", sending(t, c, "10.0.0.2", 2<<20)().verdict())
		end()
		for range 40 {
			assert.Equal(t, "400 bad-json", sending(t, c, "10.0.0.2", 2<<20)().verdict(), "all room comes back")
		}
	})
}

func TestStalledUploadsGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := public(t, carrier.Limits{})
		_, left := occupy(t, c, 6, stalled, uploading(t, c))
		synctest.Sleep(30 * time.Second)
		assert.Equal(t, 6, left(), "they keep no one waiting")

		_, leftOfMore := occupy(t, c, 1, stalled, uploading(t, c))
		assert.Equal(t, "400 bad-json after 2s", timed(sending(t, c, "127.0.0.1", 2<<20)))
		synctest.Wait()
		assert.Less(t, left()+leftOfMore(), 7)
	})
}

// fullShare readers take a quarter of 128 MiB, at 768 KiB each.
const fullShare = 42

func TestLargePagesTakeTurns(t *testing.T) {
	for pause, want := range map[time.Duration]string{stalled: "200 after 2s", slow: "503 busy after 5s", time.Second / 4: "200 after 1.5"} {
		bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
			c := public(t, carrier.Limits{})
			for range 5 {
				post(t, c, seal(t, alice, bob, 200<<10).Bytes())
			}
			read := func(address string) func() answer {
				headers := append(auth(bob, bob.UUAID(), time.Now()), from, address)
				return func() answer {
					return call(t, c.HTTPClient(), http.MethodGet, c.URL+"/v1/inbox/"+bob.UUAID().String(), nil, headers...)
				}
			}
			_, left := occupy(t, c, fullShare, pause, reading(t, c, bob))
			assert.Equal(t, "200 after 0s", timed(read("10.0.0.2")))
			assert.Contains(t, timed(read("127.0.0.1")), want, "at %v for 64 KiB", pause)
			synctest.Wait()
			assert.Equal(t, pause == slow, left() == fullShare)
		})
	}
}

func TestABacklogOfSmallEnvelopesNeverWaitsForMemory(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{})
		post(t, c, seal(t, bob, alice, 200<<10).Bytes())
		var sent, got []string
		for range 40 {
			env := seal(t, alice, bob, 10<<10)
			post(t, c, env.Bytes())
			sent = append(sent, env.ID())
		}
		occupy(t, c, fullShare, slow, reading(t, c, alice))

		start := time.Now()
		require.NoError(t, c.Client(bob).Drain(t.Context(), carrier.PollConfig{Handle: func(_ context.Context, page *carrier.Page) error {
			got = append(got, ids(page.Mail)...)
			return nil
		}}))
		assert.Equal(t, sent, got)
		assert.Zero(t, time.Since(start))
	})
}
