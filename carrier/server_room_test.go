package carrier_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/keychain"
)

// stallUploads begins uploads of no announced length that stop after sent bytes, until
// end is called. Past 64 KiB, each counts as 4 MiB.
func stallUploads(t *testing.T, c *carriertest.Carrier, address string, count, sent int) (end func()) {
	t.Helper()
	rest, more := io.Pipe()
	var uploads sync.WaitGroup
	for range count {
		request, err := http.NewRequest(http.MethodPost, c.URL+"/v1/envelopes", io.MultiReader(strings.NewReader(strings.Repeat(" ", sent)), rest))
		assert.NoError(t, err)
		request.ContentLength = -1
		request.Header.Set(from, address)
		uploads.Go(func() {
			if response, err := c.HTTPClient().Do(request); assert.NoError(t, err) {
				response.Body.Close()
			}
		})
	}
	synctest.Wait()
	end = func() {
		more.Close()
		uploads.Wait()
	}
	t.Cleanup(end)
	return end
}

func TestLargeUploadsWaitForMemory(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{RefusalsPerNetwork: 1})
		send := func(address string, size int) string {
			start := time.Now()
			return fmt.Sprint(post(t, c, seal(t, alice, bob, size).Bytes(), from, address).verdict(), " after ", time.Since(start))
		}
		stallUploads(t, c, "10.0.0.1", 100, 1000)
		assert.Equal(t, "202 after 0s", send("10.0.0.1", 200<<10), "headers alone take no room")

		end := stallUploads(t, c, "10.0.0.1", 7, 100<<10)
		for range 2 {
			assert.Equal(t, "503 busy after 5s", send("10.0.0.1", 1000<<10), "the network has its quarter")
		}
		assert.Equal(t, "202 after 0s", send("10.0.0.1", 1000))
		assert.Equal(t, "413 body-too-large after 0s", send("10.0.0.2", 1000<<10))

		time.AfterFunc(time.Second, end)
		assert.Equal(t, "413 body-too-large after 1s", send("10.0.0.1", 1000<<10))
	})
}

func TestAllNetworksShareTheMemoryForUploads(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.FleetLimits())
		end := stallUploads(t, c, "10.0.0.1", 31, 100<<10)
		assert.Equal(t, "503 busy", post(t, c, seal(t, alice, bob, 1000<<10).Bytes(), from, "10.0.0.2").verdict())
		end()
		for range 40 {
			assert.Equal(t, "400 bad-json", post(t, c, make([]byte, 2<<20)).verdict(), "all room comes back")
		}
	})
}

// stalledWriter is a client that does not read until its context ends.
type stalledWriter struct {
	http.ResponseWriter
	until context.Context
}

func (w stalledWriter) Write([]byte) (int, error) {
	<-w.until.Done()
	return 0, io.ErrClosedPipe
}

func TestLargePagesWaitForMemory(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, large := public(t, carrier.Limits{}), seal(t, alice, bob, 200<<10)
		post(t, c, large.Bytes())
		post(t, c, seal(t, bob, alice, 1000).Bytes())
		read := func(reader *keychain.Identity, address string) answer {
			headers := append(auth(reader, reader.UUAID(), time.Now()), from, address)
			return call(t, c.HTTPClient(), http.MethodGet, c.URL+"/v1/inbox/"+reader.UUAID().String(), nil, headers...)
		}

		stalled, hangUp := context.WithCancel(t.Context())
		c.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(stalledWriter{w, stalled}, r) })
		})
		var readers sync.WaitGroup
		defer readers.Wait()
		defer hangUp()
		for range 42 { // A quarter of 128 MiB, at 768 KiB each.
			readers.Go(func() { _, _ = c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{}) })
		}
		synctest.Wait()
		c.Intercept(nil)

		assert.Equal(t, "503 busy", read(bob, "127.0.0.1").verdict())
		assert.Equal(t, "200", read(alice, "127.0.0.1").verdict(), "a small page needs no room")
		assert.Equal(t, "200", read(bob, "10.0.0.2").verdict())
		time.AfterFunc(time.Second, hangUp)
		assert.Contains(t, string(read(bob, "127.0.0.1").Envelopes), large.ID())
	})
}
