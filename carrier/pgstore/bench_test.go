package pgstore_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/pgstore"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/pgtest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

func payloadOf(size int) []byte { return []byte(`"` + strings.Repeat("x", size-2) + `"`) }

// payload makes an envelope of about 1.2 KB.
var payload = payloadOf(256)

func identities(b *testing.B, role string, count int) []*keychain.Identity {
	ids := make([]*keychain.Identity, count)
	for i := range ids {
		ids[i] = testkit.Identity(b, fmt.Sprint(role, i))
	}
	return ids
}

// BenchmarkSendRate posts the same envelopes to a carrier on each store, over 256
// connections from 100 senders to 1,000 inboxes. The stores take turns, so that
// other load on the machine falls on both. Run it with -benchtime 40000x.
func BenchmarkSendRate(b *testing.B) {
	const connections, turns = 256, 8
	sqlite, err := sqlitestore.Open(filepath.Join(b.TempDir(), "carrier.db"))
	require.NoError(b, err)
	b.Cleanup(func() { sqlite.Close() })
	urls := []string{listen(b, newCarrier(b, sqlite)), listen(b, newCarrier(b, open(b, pgtest.URL(b), pgstore.Config{})))}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	defer client.CloseIdleConnections()

	senders, inboxes := identities(b, "sender", 100), identities(b, "inbox", 1000)
	bodies := make([][]byte, b.N)
	for i := range bodies {
		env, err := envelope.Seal(senders[i%len(senders)], envelope.Draft{To: inboxes[i*7%len(inboxes)].Peer(), Payload: payload})
		require.NoError(b, err)
		bodies[i] = env.Bytes()
	}

	var spent [2]time.Duration
	for turn := range slices.Chunk(bodies, b.N/turns+1) {
		for store, url := range urls {
			var next atomic.Int64
			start := time.Now()
			together(connections, func(int) {
				for i := next.Add(1); i <= int64(len(turn)); i = next.Add(1) {
					post(b, client, url, turn[i-1])
				}
			})
			spent[store] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N)/spent[0].Seconds(), "sqlite-sends/s")
	b.ReportMetric(float64(b.N)/spent[1].Seconds(), "postgres-sends/s")
	b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "postgres/sqlite")
}

func post(b *testing.B, client *http.Client, url string, body []byte) {
	reply, err := client.Post(url+"/v1/envelopes", "application/json", bytes.NewReader(body))
	if assert.NoError(b, err) {
		defer reply.Body.Close()
		_, _ = io.Copy(io.Discard, reply.Body) // So that the connection is used again.
		assert.Equal(b, http.StatusAccepted, reply.StatusCode)
	}
}

// BenchmarkWakeAcrossReplicas times from the start of a send to one replica until a
// long-poll on another has returned the envelope, verified. The commit is included.
func BenchmarkWakeAcrossReplicas(b *testing.B) {
	database, id := pgtest.URL(b), testkit.Identity(b, "alice")
	polled := newCarrier(b, open(b, database, pgstore.Config{}))
	pollURL, sendURL := listen(b, polled), listen(b, newCarrier(b, open(b, database, pgstore.Config{})))
	reader, sender := connect(b, id, pollURL), connect(b, id, sendURL)

	var delays []time.Duration
	query := carrier.Query{Wait: 25 * time.Second}
	for b.Loop() {
		env, err := envelope.Seal(id, envelope.Draft{To: id.Peer(), Payload: payload})
		require.NoError(b, err)
		started := make(chan time.Time)
		go func() {
			for polled.Stats().OpenPolls == 0 {
				time.Sleep(100 * time.Microsecond)
			}
			start := time.Now()
			_, err := sender.Deliver(b.Context(), env)
			assert.NoError(b, err)
			started <- start
		}()
		page, err := reader.Fetch(b.Context(), pollURL, query)
		arrived := time.Now()
		delays = append(delays, arrived.Sub(<-started))
		require.NoError(b, err)
		require.Len(b, page.Mail, 1)
		query.After = page.Cursor
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
}
