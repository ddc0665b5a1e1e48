package blob_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func TestRoundTripWithProgress(t *testing.T) {
	inWorld(t, broker.ServerConfig{}, func(w *world) {
		// A size that is given may be wrong, as of a file that grows.
		for _, c := range []struct{ size, given int }{{1, 0}, {1 << 20, 0}, {1<<20 + 1, 0}, {70_000, 70_000}, {70_000, 5}, {5, 70_000}} {
			data := noise(c.size)
			var last [2]int64
			progress := func(done, total int64) {
				assert.Greater(w, done, last[0])
				last = [2]int64{done, total}
			}
			whole := [2]int64{int64(c.size) + 16, int64(c.size) + 16}

			ref, err := newClient(w, w.config(w.alice)).Upload(w.Context(), blob.Draft{To: w.bob.UUAID()},
				iotest.DataErrReader(bytes.NewReader(data)), blob.UploadOptions{Size: int64(c.given), Progress: progress})
			require.NoError(w, err)
			assert.Equal(w, whole, last)
			assert.Equal(w, w.url, ref.Broker())

			last = [2]int64{}
			got, err := newClient(w, w.config(w.bob)).Download(w.Context(), ref, blob.DownloadOptions{Progress: progress})
			require.NoError(w, err)
			assert.True(w, bytes.Equal(data, got))
			assert.Equal(w, whole, last)
		}
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestWhatCannotBeSentMakesNoRequest(t *testing.T) {
	inWorld(t, broker.ServerConfig{}, func(w *world) {
		client, draft := newClient(w, w.config(w.alice)), blob.Draft{To: w.bob.UUAID()}
		upload := func(draft blob.Draft, data io.Reader, size int64) error {
			_, err := client.Upload(w.Context(), draft, data, blob.UploadOptions{Size: size})
			return err
		}
		require.ErrorIs(w, upload(draft, strings.NewReader(""), 0), blob.ErrEmpty)
		require.ErrorIs(w, upload(draft, endless{}, 0), refusal.ErrBlobTooLarge)
		require.ErrorIs(w, upload(draft, nil, blob.MaxSize+1), refusal.ErrBlobTooLarge)
		require.ErrorIs(w, upload(draft, iotest.ErrReader(io.ErrUnexpectedEOF), 0), io.ErrUnexpectedEOF)
		require.ErrorIs(w, upload(blob.Draft{To: "bob"}, endless{}, 0), refusal.ErrBadRecipient)

		device, err := w.alice.As("foundation", "device")
		require.NoError(w, err)
		client = newClient(w, w.config(device))
		require.ErrorIs(w, upload(draft, strings.NewReader("data"), 0), refusal.ErrBlobKeyUnproven)
		client = newClient(w, blob.ClientConfig{Identity: w.alice})
		require.ErrorIs(w, upload(draft, strings.NewReader("data"), 0), blob.ErrNoBroker)
		assert.Empty(w, w.requests)
	})
}

func TestWhatCannotBeFetchedMakesNoRequest(t *testing.T) {
	inWorld(t, broker.ServerConfig{}, func(w *world) {
		ref := w.mustUpload([]byte("data"))
		w.requests = nil
		_, err := newClient(w, w.config(w.alice)).Download(w.Context(), ref, blob.DownloadOptions{})
		require.ErrorIs(w, err, blob.ErrRefInvalid)

		elsewhere := w.config(w.bob)
		elsewhere.Brokers = []string{w.url + "/other"}
		_, err = newClient(w, elsewhere).Download(w.Context(), ref, blob.DownloadOptions{})
		require.ErrorIs(w, err, blob.ErrForeignBroker)

		require.NoError(w, w.server.Close())
		time.Sleep(blob.DefaultTTL + time.Millisecond)
		_, err = w.download(ref)
		require.ErrorIs(w, err, blob.ErrExpired)
		assert.Empty(w, w.requests)
	})
}

func TestEachStepIsTriedThreeTimes(t *testing.T) {
	for _, step := range []string{"challenge", "reserve", "PUT", "finalize", "redeem", "GET"} {
		for times, want := range map[int]string{2: "", 3: "blob-broker-unreachable"} {
			inWorld(t, broker.ServerConfig{}, func(w *world) {
				w.fail(step, times, hangUp)
				data := noise(1000)
				ref, err := w.upload(data)
				var got []byte
				if err == nil {
					got, err = w.download(ref)
				}
				require.Equal(w, want, refusal.Code(err), step)
				if err == nil {
					assert.Equal(w, data, got)
				} else {
					assert.True(w, blob.Temporary(err))
					assert.NotContains(w, err.Error(), "ticket=")
				}
			})
		}
	}
}

func TestALostReplyLosesNothing(t *testing.T) {
	for _, step := range []string{"reserve", "PUT", "finalize", "redeem"} {
		inWorld(t, broker.ServerConfig{}, func(w *world) {
			w.fail(step, 1, func(_ http.ResponseWriter, r *http.Request) {
				w.server.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			})
			w.requireHolds(w.mustUpload(noise(1000)), noise(1000))
			assert.Empty(w, w.faults)
		})
	}
}

func TestRetryAfterIsSatOutOnlyIfItIsShort(t *testing.T) {
	inWorld(t, broker.ServerConfig{Limits: broker.Limits{ChallengesPerMinute: 1, DailyObjects: 1}}, func(w *world) {
		start := time.Now()
		w.mustUpload([]byte("data"))
		assert.Equal(w, time.Minute, time.Since(start))

		_, err := w.upload([]byte("data"))
		refused, _ := errors.AsType[*refusal.Error](err)
		require.Equal(w, "daily_quota_exceeded", refusal.Code(err))
		assert.Equal(w, 24*time.Hour, time.Since(start)+refused.RetryAfter)
		assert.ErrorContains(w, err, "max_objects 1")
	})
}

func TestAnUploadGoesOnToTheNextBroker(t *testing.T) {
	inWorld(t, broker.ServerConfig{Limits: broker.Limits{StoreBytes: 10}}, func(w *world) {
		config := w.config(w.alice)
		config.Brokers = append(config.Brokers, w.network.Serve(newBroker(w, broker.ServerConfig{})))
		ref, err := newClient(w, config).Upload(w.Context(), blob.Draft{To: w.bob.UUAID()}, strings.NewReader("data"), blob.UploadOptions{})
		require.NoError(w, err)
		assert.Equal(w, config.Brokers[1], ref.Broker())

		config.Identity = w.bob
		data, err := newClient(w, config).Download(w.Context(), ref, blob.DownloadOptions{})
		require.NoError(w, err)
		assert.Equal(w, "data", string(data))
	})
}

func TestABrokerWithoutCodesGetsThemByStatus(t *testing.T) {
	for status, want := range map[int]error{
		404: blob.ErrBrokerNotFound, 410: blob.ErrBrokerExpired, 409: blob.ErrBrokerReplay,
		401: blob.ErrBrokerRejected, 302: blob.ErrBrokerRejected, 502: blob.ErrBrokerRejected,
	} {
		inWorld(t, broker.ServerConfig{}, func(w *world) {
			w.fail("reserve", 3, answer(status, `{"error": "no\u001b[2J"}`))
			_, err := w.upload([]byte("data"))
			require.ErrorIs(w, err, want)
			assert.Contains(w, err.Error(), fmt.Sprint("HTTP ", status))
			assert.NotContains(w, err.Error(), "\x1b")
			assert.Equal(w, status == 502, blob.Temporary(err))
		})
	}
}

func TestOnlyTheChallengeThatWasAskedForIsSigned(t *testing.T) {
	inWorld(t, broker.ServerConfig{}, func(w *world) {
		ref := w.mustUpload([]byte("data"))
		w.fail("challenge", 1, answer(200, fmt.Sprintf(`{"action": "redeem", "agent_uuaid": %q, "object_id": %q}`, w.bob.UUAID(), somewhere.Object)))
		_, err := w.download(ref)
		require.ErrorIs(w, err, blob.ErrBrokerRejected)
		assert.NotContains(w, w.requests, "redeem")
	})
}

func TestWhatTheBrokerLostOrAlteredGetsItsCode(t *testing.T) {
	for _, c := range []struct {
		step  string
		serve http.HandlerFunc
		want  error
	}{
		{"GET", answer(200, strings.Repeat("x", 20)), blob.ErrIntegrity},
		{"GET", answer(200, "short"), blob.ErrIntegrity},
		{"GET", answer(200, strings.Repeat("long", 20)), blob.ErrIntegrity},
		{"redeem", answer(422, `{"code": "stored_blob_corrupt"}`), blob.ErrIntegrity},
		{"redeem", answer(422, `{"code": "stored_blob_missing"}`), blob.ErrNotFound},
		{"redeem", answer(410, `{"code": "blob_expired"}`), blob.ErrExpired},
	} {
		inWorld(t, broker.ServerConfig{}, func(w *world) {
			ref := w.mustUpload([]byte("data"))
			w.fail(c.step, 3, c.serve)
			data, err := w.download(ref)
			assert.Nil(w, data)
			assert.Equal(w, refusal.Code(c.want), refusal.Code(err))
		})
	}
}

func TestAStalledTransferIsBrokenOffAndTriedAgain(t *testing.T) {
	inWorld(t, broker.ServerConfig{}, func(w *world) {
		stall := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		w.fail("PUT", 1, stall)
		w.fail("GET", 3, stall)
		ref := w.mustUpload([]byte("data"))
		_, err := w.download(ref)
		require.ErrorContains(w, err, "stalled")

		w.fail("GET", 1, stall)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err = newClient(w, w.config(w.bob)).Download(ctx, ref, blob.DownloadOptions{})
		require.ErrorIs(w, err, context.DeadlineExceeded)
	})
}

// cutShort breaks the connection after some of the body.
type cutShort struct {
	http.ResponseWriter
	after int
}

func (c cutShort) Write(p []byte) (int, error) {
	_, _ = c.ResponseWriter.Write(p[:c.after])
	_ = http.NewResponseController(c.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

func TestABrokenDownloadResumes(t *testing.T) {
	server, ranges := newBroker(t, broker.ServerConfig{}), make(chan string, 3)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			if ranges <- r.Header.Get("Range"); len(ranges) == 1 {
				w = cutShort{w, 400}
			}
		}
		server.ServeHTTP(w, r)
	}))
	defer host.Close()

	alice := testkit.Identity(t, "alice")
	client := newClient(t, blob.ClientConfig{Identity: alice, Brokers: []string{host.URL}})
	ref, err := client.Upload(t.Context(), blob.Draft{To: alice.UUAID()}, bytes.NewReader(noise(1000)), blob.UploadOptions{})
	require.NoError(t, err)
	data, err := client.Download(t.Context(), ref, blob.DownloadOptions{})
	require.NoError(t, err)
	assert.Equal(t, noise(1000), data)
	assert.Equal(t, []string{"", "bytes=400-"}, []string{<-ranges, <-ranges})
}

func TestAnAddressThatAStrangerChoseMustBePublic(t *testing.T) {
	var reached atomic.Int64
	count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	plain, secure := httptest.NewServer(count), httptest.NewTLSServer(count)
	defer plain.Close()
	defer secure.Close()
	alice := testkit.Identity(t, "alice")
	draft := blob.Draft{To: alice.UUAID()}

	for _, private := range []string{plain.URL, secure.URL} {
		host := httptest.NewServer(newBroker(t, broker.ServerConfig{PublicURL: private}))
		defer host.Close()
		client := newClient(t, blob.ClientConfig{Identity: alice, Brokers: []string{host.URL}, HTTPClient: secure.Client()})

		_, err := client.Upload(t.Context(), draft, strings.NewReader("data"), blob.UploadOptions{})
		assert.Equal(t, "address-not-public", refusal.Code(err), "a ticket for another host")

		ref, _, err := blob.Encrypt(nil, alice, draft, blob.Location{Broker: private, Object: somewhere.Object}, []byte("data"))
		require.NoError(t, err)
		_, err = client.Download(t.Context(), ref, blob.DownloadOptions{AnyBroker: true})
		assert.Equal(t, "address-not-public", refusal.Code(err), "a reference to another broker")
		assert.False(t, blob.Temporary(err))
	}
	assert.Zero(t, reached.Load())
}

func TestParseBroker(t *testing.T) {
	base, err := blob.ParseBroker(" HTTPS://Blobs.Example/pillar/ ")
	require.NoError(t, err)
	assert.Equal(t, "https://blobs.example/pillar", base)
	for _, bad := range []string{"", "blobs.example", "http://blobs.example", "https://user:secret@blobs.example"} {
		_, err := blob.ParseBroker(bad)
		require.Error(t, err, bad)
		assert.NotContains(t, err.Error(), "secret")
	}
}
