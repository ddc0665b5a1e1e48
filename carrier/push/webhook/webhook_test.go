package webhook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/push/webhook"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func Example() {
	relay, _ := keychain.Generate()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(http.MaxBytesReader(w, r.Body, 64<<10))
		wake, err := webhook.Open(body, relay.PublicKey())
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		fmt.Println("wake", wake.DeviceToken, "for", wake.Envelopes)
	}))
	defer receiver.Close()

	provider, err := webhook.New(webhook.Config{URL: receiver.URL, Identity: relay})
	if err != nil {
		log.Fatal(err)
	}
	defer provider.Close()
	fmt.Println(provider.Push(context.Background(), push.Wake{DeviceToken: "worker-7", Envelopes: 2}))
	// Output:
	// wake worker-7 for 2
	// <nil>
}

func TestTheRequestIsSignedAndItsStatusIsTheVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		relay, bob, network := testkit.Identity(t, "relay"), testkit.Identity(t, "bob"), carriertest.NewNetwork(t)
		var body []byte
		status := http.StatusNoContent
		url := network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "POST /hook?key=1 application/json", r.Method+" "+r.RequestURI+" "+r.Header.Get("Content-Type"))
			body, _ = io.ReadAll(r.Body)
			w.WriteHeader(status)
		}))
		provider, err := webhook.New(webhook.Config{URL: url + "/hook?key=1", Identity: relay, HTTPClient: network.HTTPClient()})
		require.NoError(t, err)
		wake := push.Wake{DeviceToken: "worker", UUAID: bob.UUAID(), Envelopes: 3}

		require.NoError(t, provider.Push(t.Context(), wake))
		assert.Regexp(t, `^{"version":"pillar-push-wake/1","deviceToken":"worker","uuaid":"`+bob.String()+
			`","envelopes":3,"ts":946684800000,"nonce":"\w+","sig":"[0-9a-f]{128}"}$`, string(body))
		opened, err := webhook.Open(body, relay.PublicKey())
		require.NoError(t, err)
		assert.Equal(t, wake, opened)

		_, err = webhook.Open(body, bob.PublicKey())
		assert.ErrorIs(t, err, refusal.ErrBadSignature)
		_, err = webhook.Open([]byte(strings.Replace(string(body), "worker", "others", 1)), relay.PublicKey())
		assert.ErrorIs(t, err, refusal.ErrBadSignature)
		other, err := signed.Sign(relay, struct{ V int }{1}, "sig")
		require.NoError(t, err)
		_, err = webhook.Open(other, relay.PublicKey())
		assert.ErrorIs(t, err, webhook.ErrNotAWake)
		time.Sleep(6 * time.Minute)
		_, err = webhook.Open(body, relay.PublicKey())
		assert.ErrorIs(t, err, refusal.ErrClockSkew)

		status = http.StatusGone
		assert.ErrorIs(t, provider.Push(t.Context(), wake), push.ErrDeadToken)
		status = http.StatusNotFound
		assert.Equal(t, "webhook-refused:404", refusal.Code(provider.Push(t.Context(), wake)), "a mistyped URL removes no one")
	})
}

func FuzzOpen(f *testing.F) {
	relay := testkit.Identity(f, "relay").PublicKey()
	f.Add([]byte(`{"version":"pillar-push-wake/1","envelopes":1,"ts":1,"sig":"` + strings.Repeat("0", 128) + `"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, err := webhook.Open(body, relay)
		require.NotEmpty(t, refusal.Code(err))
	})
}
