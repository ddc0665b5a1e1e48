package main

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func (w *world) restartBroker(flags ...string) {
	w.broker.Kill()
	w.broker = testkit.StartServer(w, testkit.Self(w.dir, append([]string{"serve", "--port", w.broker.Port()}, flags...)...))
}

func TestAKilledBrokerKeepsWhatWasFinalizedAndNothingElse(t *testing.T) {
	w := newWorld(t)
	w.send("safe")
	kept := w.objects()

	// The upload stands still half way, until the broker is dead.
	half, killed := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(half)
		<-killed
	})
	failed, client, draft := make(chan error), w.client(), blob.Draft{To: w.alice.Peer().UUAID}
	go func() {
		_, err := client.Upload(t.Context(), draft, bytes.NewReader(noise(1<<20)), blob.UploadOptions{Progress: func(done, total int64) {
			if done > total/2 {
				pause()
			}
		}})
		failed <- err
	}()
	<-half
	require.Eventually(t, func() bool { return len(w.objects()) == 2 }, time.Minute, time.Millisecond)
	w.broker.Kill()
	close(killed)
	require.ErrorIs(t, <-failed, blob.ErrBrokerUnreachable)
	left := w.objects()

	w.restartBroker("--daily-objects", "2")
	assert.Equal(t, kept, w.objects())
	assert.Equal(t, "safe", w.run("bob", "get", "--out", "-"))
	for _, path := range left {
		if path != kept[0] {
			ref, _, err := blob.Encrypt(nil, w.alice.Identity(), draft, blob.Location{Broker: w.broker.URL, Object: filepath.Base(path)}, noise(1))
			require.NoError(t, err)
			_, err = client.Download(t.Context(), ref, blob.DownloadOptions{})
			assert.Equal(t, "blob_unavailable", refusal.Code(err))
		}
	}
	_, err := client.Upload(t.Context(), draft, bytes.NewReader(noise(1)), blob.UploadOptions{})
	assert.Equal(t, "daily_quota_exceeded", refusal.Code(err), "both reservations still count")
}

func TestMetricsHealthAndStop(t *testing.T) {
	w := newWorld(t, "--metrics", "127.0.0.1:0")
	health := func() int {
		reply, err := http.Get(w.broker.URL + "/healthz")
		require.NoError(t, err)
		defer reply.Body.Close()
		return reply.StatusCode
	}
	w.send("data")
	assert.Equal(t, http.StatusOK, health())
	require.NoError(t, os.RemoveAll(w.path("broker.db.objects")))
	assert.Equal(t, http.StatusServiceUnavailable, health())

	scraped := testkit.Metrics(t, w.broker.Log())
	assert.EqualValues(t, 20, scraped["pillar_broker_stored_bytes"])
	assert.EqualValues(t, 1, scraped["pillar_broker_finalized_total"])
	assert.EqualValues(t, 1, scraped[`pillar_broker_refusals_total{code="unavailable"}`])
	require.NoError(t, w.broker.Stop())
}

func TestServeReadsItsVariables(t *testing.T) {
	t.Setenv("PILLAR_BLOB_OBJECT_BYTES", " 20 ")
	t.Setenv("PILLAR_BLOB_PORT", "not used, as the flag is given")
	t.Setenv("PILLAR_BLOB_DAYLY_BYTES", "1")
	w := newWorld(t)
	assert.Contains(t, w.broker.Log(), "name=PILLAR_BLOB_DAYLY_BYTES")
	w.send("four")
	w.write("file", []byte("five!"))
	w.fails("object_too_large: ", "alice", "send", "bob", "file")

	require.NoError(t, os.Unsetenv("PILLAR_BLOB_DAYLY_BYTES"))
	t.Setenv("PILLAR_BLOB_SELF_CERTIFIED", "0")
	w.fails("pillar-blob: broker: with self-certified identities turned away", "", "serve", "--port", "0")
	w.restartBroker("--registry", w.carrier, "--registry-key", w.bob.Peer().PublicKey.String())
	w.fails("self_certified_disabled: ", "alice", "send", "bob", "sent")

	t.Setenv("PILLAR_BLOB_MAX_TTL", "7")
	w.fails("pillar-blob: PILLAR_BLOB_MAX_TTL: write a duration", "", "serve", "--port", "0")
}

func TestLimitsAsPeopleTypeThem(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	limits := addLimitFlags(flags)
	require.NoError(t, flags.Parse([]string{"--store-bytes= 1.5 gib", "--daily-bytes=2MB", "--object-bytes=1024", "--max-ttl=30D", "--daily-objects=7"}))
	want := broker.FleetLimits()
	want.StoreBytes, want.DailyBytes, want.ObjectBytes, want.MaxTTL, want.DailyObjects = 3<<29, 2e6, 1024, 30*24*time.Hour, 7
	assert.Equal(t, want, limits.over(broker.FleetLimits()))

	require.NoError(t, flags.Set("daily-objects", "Unlimited"))
	assert.EqualValues(t, broker.Unlimited, limits.over(broker.PublicLimits()).DailyObjects)
	for _, text := range []string{"0", "-1", "1,5", "many", "99999999999999999999"} {
		for _, flag := range []string{"store-bytes", "daily-objects", "max-ttl"} {
			assert.Error(t, flags.Set(flag, text), "--%s %s", flag, text)
		}
	}
	assert.Len(t, limitsIn(&want), reflect.TypeFor[broker.Limits]().NumField(), "every limit has a flag")
}
