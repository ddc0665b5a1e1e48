package apns_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/push/apns"
	"github.com/pillar-go/pillar/refusal"
)

func ExampleNew() {
	_, err := apns.New(apns.Config{Key: []byte("a certificate"), KeyID: "KEY1234567", TeamID: "TEAM123456", Topic: "org.example.app"})
	fmt.Println(err)
	// Output: apns: the key is not a .p8 file, which holds a P-256 key in PEM
}

func newProvider(t *testing.T, key *ecdsa.PrivateKey, url string, client *http.Client) *apns.Provider {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	p8 := bytes.ReplaceAll(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), []byte("\n"), []byte("\r\n"))
	provider, err := apns.New(apns.Config{
		Key: append([]byte("\ufeff"), p8...), KeyID: "KEY", TeamID: "TEAM", Topic: "org.example.app", Endpoint: url, HTTPClient: client,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, provider.Close()) })
	return provider
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func TestPushMakesTheDocumentedRequest(t *testing.T) {
	key := newKey(t)
	apple := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, []string{"HTTP/2.0", "POST", "org.example.app", "background", "5", `{"aps":{"content-available":1}}`},
			[]string{r.Proto, r.Method, r.Header.Get("apns-topic"), r.Header.Get("apns-push-type"), r.Header.Get("apns-priority"), string(body)})
		token, err := jwt.Parse(strings.TrimPrefix(r.Header.Get("authorization"), "bearer "), func(*jwt.Token) (any, error) { return &key.PublicKey, nil },
			jwt.WithValidMethods([]string{"ES256"}), jwt.WithIssuer("TEAM"), jwt.WithIssuedAt())
		if assert.NoError(t, err) {
			assert.Equal(t, "KEY", token.Header["kid"])
			assert.Contains(t, token.Claims, "iat")
		}
		switch r.URL.Path {
		case "/3/device/00":
		case "/3/device/01":
			http.Error(w, `{"reason": "ExpiredToken"}`, http.StatusGone)
		case "/3/device/02":
			http.Error(w, `{"reason": "BadDeviceToken"}`, http.StatusBadRequest)
		case "/3/device/03":
			http.Error(w, `{"reason": "Unregistered"}`, http.StatusBadRequest)
		case "/3/device/04":
			http.Error(w, `{"reason": "BadTopic"}`, http.StatusBadRequest)
		default:
			t.Errorf("unexpected path %s", r.URL.Path)
		}
	}))
	apple.EnableHTTP2 = true
	apple.StartTLS()
	defer apple.Close()

	provider := newProvider(t, key, apple.URL, apple.Client())
	require.NoError(t, provider.Push(t.Context(), push.Wake{DeviceToken: "00", UUAID: "uuaid:a:b:c", Envelopes: 2}))
	for _, dead := range []string{"01", "02", "03", "../00"} {
		assert.ErrorIs(t, provider.Push(t.Context(), push.Wake{DeviceToken: dead}), push.ErrDeadToken)
	}
	assert.Equal(t, "apns-refused:BadTopic", refusal.Code(provider.Push(t.Context(), push.Wake{DeviceToken: "04"})))
}

func TestTheTokenIsRenewedAfter20MinutesAndBefore60(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, minutesUsed := carriertest.NewNetwork(t), map[string]int{}
		url := network.Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { minutesUsed[r.Header.Get("authorization")]++ }))
		provider := newProvider(t, newKey(t), url, network.HTTPClient())
		for range 120 {
			require.NoError(t, provider.Push(t.Context(), push.Wake{DeviceToken: "00"}))
			time.Sleep(time.Minute)
		}
		require.NotEmpty(t, minutesUsed)
		for _, minutes := range minutesUsed {
			assert.True(t, minutes > 20 && minutes < 60, minutes)
		}
	})
}

func TestAnErrorDoesNotRepeatTheDeviceToken(t *testing.T) {
	network := carriertest.NewNetwork(t)
	url := network.Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	err := newProvider(t, newKey(t), url, network.HTTPClient()).Push(t.Context(), push.Wake{DeviceToken: "c0ffee"})
	require.ErrorIs(t, err, push.ErrProviderUnreachable)
	assert.NotContains(t, err.Error(), "c0ffee")
}
