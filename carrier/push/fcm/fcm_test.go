package fcm_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/push/fcm"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func ExampleNew() {
	// The key file of a service account is wanted here, not the app's own settings.
	_, err := fcm.New(fcm.Config{ServiceAccount: []byte(`{"project_info": {}}`)})
	fmt.Println(err)
	// Output: fcm: this is not a service account's JSON key, with project_id, client_email, private_key and token_uri
}

// google checks the two documented requests.
type google struct {
	t   *testing.T
	url string
	key *rsa.PrivateKey
	// issued counts access tokens, of which only the last is good.
	issued int
	sent   string
	status int
	reply  string
}

func (g *google) token(w http.ResponseWriter, r *http.Request) {
	assert.Equal(g.t, "urn:ietf:params:oauth:grant-type:jwt-bearer", r.FormValue("grant_type"))
	claims := jwt.MapClaims{}
	token, err := jwt.ParseWithClaims(r.FormValue("assertion"), claims, func(*jwt.Token) (any, error) { return &g.key.PublicKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer("relay@app.test"), jwt.WithAudience(g.url+"/token"), jwt.WithExpirationRequired())
	if assert.NoError(g.t, err) {
		assert.Equal(g.t, "key-1", token.Header["kid"])
		assert.Equal(g.t, "https://www.googleapis.com/auth/firebase.messaging", claims["scope"])
	}
	g.issued++
	fmt.Fprintf(w, `{"access_token": "access-%d", "token_type": "Bearer", "expires_in": 3600}`, g.issued)
}

func (g *google) send(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != fmt.Sprint("Bearer access-", g.issued) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	assert.Equal(g.t, "application/json", r.Header.Get("Content-Type"))
	body, _ := io.ReadAll(r.Body)
	g.sent = string(body)
	w.Header().Set("Retry-After", "60")
	w.WriteHeader(g.status)
	fmt.Fprint(w, g.reply)
}

func account(privateKey []byte, url string) []byte {
	return fmt.Appendf(nil, "\ufeff"+`{"type": "service_account", "project_id": "app", "client_email": "relay@app.test",
		"private_key_id": "key-1", "private_key": %q, "token_uri": %q}`, privateKey, url+"/token")
}

func TestPushMakesTheDocumentedRequests(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	synctest.Test(t, func(t *testing.T) {
		g, mux, network := &google{t: t, key: key, status: http.StatusOK}, http.NewServeMux(), carriertest.NewNetwork(t)
		mux.HandleFunc("POST /token", g.token)
		mux.HandleFunc("POST /v1/projects/app/messages:send", g.send)
		g.url = network.Serve(mux)
		config := fcm.Config{ServiceAccount: account([]byte("secret"), g.url), Endpoint: g.url, HTTPClient: network.HTTPClient()}
		_, err := fcm.New(config)
		require.EqualError(t, err, "fcm: the service account's private_key is not an RSA key in PEM")
		config.ServiceAccount = account(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), g.url)
		provider, err := fcm.New(config)
		require.NoError(t, err)
		defer provider.Close()
		wake := push.Wake{DeviceToken: "phone", UUAID: testkit.Identity(t, "bob").UUAID(), Envelopes: 3}

		require.NoError(t, provider.Push(t.Context(), wake))
		require.NoError(t, provider.Push(t.Context(), wake))
		assert.JSONEq(t, `{"message": {"token": "phone", "android": {"priority": "HIGH"},
			"data": {"kind": "pillar-wake", "uuaid": "`+wake.UUAID.String()+`", "envelopes": "3"}}}`, g.sent)
		assert.Equal(t, 1, g.issued, "the access token is kept")
		time.Sleep(time.Hour)
		require.NoError(t, provider.Push(t.Context(), wake))
		assert.Equal(t, 2, g.issued, "and renewed in time")
		g.issued++
		require.NoError(t, provider.Push(t.Context(), wake))
		assert.Equal(t, 4, g.issued, "or when it is refused")

		for _, test := range []struct {
			status      int
			reply, want string
		}{
			{404, ``, "device-token-dead"},
			{400, `{"error": {"status": "NOT_FOUND"}}`, "device-token-dead"},
			{400, `{"error": {"status": "INVALID_ARGUMENT", "details": [{"errorCode": "UNREGISTERED"}, {}]}}`, "device-token-dead"},
			{403, `{"error": {"status": "PERMISSION_DENIED"}}`, "fcm-refused:PERMISSION_DENIED"},
			{503, `<html>`, "fcm-refused:503"},
		} {
			g.status, g.reply = test.status, test.reply
			err = provider.Push(t.Context(), wake)
			assert.Equal(t, test.want, refusal.Code(err))
		}
		var refused *refusal.Error
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, time.Minute, refused.RetryAfter)
	})
}
