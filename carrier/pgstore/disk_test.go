package pgstore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/pgtest"
)

// BenchmarkDiskPerEnvelope reports what each store takes on disk, with its indexes and
// without its log. Run it with -benchtime 10000x.
func BenchmarkDiskPerEnvelope(b *testing.B) {
	senders, inboxes := identities(b, "sender", 100), identities(b, "inbox", 1000)
	for _, size := range []int{64, 256, 1024, 2048, 16384} {
		b.Run(fmt.Sprint("payload=", size), func(b *testing.B) {
			path, url := filepath.Join(b.TempDir(), "carrier.db"), pgtest.URL(b)
			sqlite, err := sqlitestore.Open(path)
			require.NoError(b, err)
			defer sqlite.Close()
			postgres := open(b, url, patient)

			const writers = 50
			together(writers, func(writer int) {
				for i := writer; i < b.N; i += writers {
					env, err := envelope.Seal(senders[i%len(senders)], envelope.Draft{To: inboxes[i*7%len(inboxes)].Peer(), Payload: payloadOf(size)})
					if !assert.NoError(b, err) {
						return
					}
					r := carrier.Record{Sender: env.Sender(), Recipient: env.Recipient(), ID: env.ID(), Envelope: env.Bytes(), Network: 1 << 62}
					for _, store := range []carrier.Store{sqlite, postgres} {
						_, err := store.Append(b.Context(), r, ample)
						assert.NoError(b, err)
					}
				}
			})

			status, err := postgres.Status(b.Context())
			require.NoError(b, err)
			require.NoError(b, sqlite.Close())
			file, err := os.Stat(path)
			require.NoError(b, err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(status.Bytes)/float64(b.N), "envelope-B")
			b.ReportMetric(float64(file.Size())/float64(b.N), "sqlite-B")
			b.ReportMetric(tableBytes(b, url)/float64(b.N), "postgres-B")
		})
	}
}

func tableBytes(b *testing.B, url string) (size float64) {
	conn, err := pgx.Connect(b.Context(), url)
	require.NoError(b, err)
	defer conn.Close(b.Context())
	require.NoError(b, conn.QueryRow(b.Context(), "SELECT pg_total_relation_size('pillar_envelopes')::float8").Scan(&size))
	return size
}
