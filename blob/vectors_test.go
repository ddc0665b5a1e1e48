package blob_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/jcs"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

type vector struct {
	vectors.Case
	Ref             string         `json:"ref"`
	Recipient       keychain.UUAID `json:"recipient"`
	EnvelopeID      string         `json:"envelopeId"`
	Validate        string         `json:"validate"`
	Fetch           string         `json:"fetch"`
	SelfCertified   bool           `json:"selfCertified"`
	SenderKeyStatus string         `json:"senderKeyStatus"`
	SenderSeed      vectors.Hex    `json:"senderSeed"`
	Stored          vectors.Hex    `json:"storedHex"`
	Plaintext       vectors.Hex    `json:"plaintextHex"`
	DataBytes       int            `json:"dataBytes"`
	Transport       string         `json:"transport"`
}

// claims is what a vector's reference says, valid or not.
type claims struct {
	blob.Address
	Object      string      `json:"object"`
	Broker      string      `json:"broker"`
	ChallengeID string      `json:"challengeId"`
	DEK         vectors.Hex `json:"dek"`
	Nonce       vectors.Hex `json:"nonce"`
	Expiry      time.Time   `json:"expiry"`
	CreatedAt   time.Time   `json:"createdAt"`
	Sig         struct {
		PublicKey keychain.PublicKey `json:"publicKey"`
	} `json:"sig"`
}

func TestVectors(t *testing.T) {
	cases, now := vectors.Load[vector](t, "blobs.json")
	for _, v := range cases {
		t.Run(v.Name, func(t *testing.T) {
			if v.Op == "transport" {
				assert.Equal(t, v.Transport == "blob", blob.Needed(v.DataBytes))
				return
			}
			var said claims
			_ = json.Unmarshal([]byte(v.Ref), &said) // The members of the address come first.
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(now))
				v.check(t, said)
			})
			if v.SenderSeed != nil {
				synctest.Test(t, func(t *testing.T) { v.rebuild(t, said) })
			}
		})
	}
}

func (v vector) check(t *testing.T, said claims) {
	verdict := cmp.Or(v.Fetch, v.Validate)
	v.OK, v.Reason = verdict == "ok", verdict

	in := blob.Address{EnvelopeID: cmp.Or(v.EnvelopeID, said.EnvelopeID), Sender: said.Sender, Recipient: v.Recipient}
	ref, err := blob.OpenRef([]byte(v.Ref), in, time.Now())
	if v.Validate != "ok" {
		require.Error(t, err, "it must be refused before any request")
	}
	var data []byte
	if err == nil {
		assert.Equal(t, v.SelfCertified, ref.SelfCertified())
		data, err = v.download(t, ref, said)
	}
	if err != nil {
		require.NotEmpty(t, refusal.Code(err), "%v", err)
	}
	if v.Judge(t, refusal.Code(err)) {
		assert.Equal(t, []byte(v.Plaintext), data)
	}
}

func (v vector) download(t *testing.T, ref *blob.Ref, said claims) ([]byte, error) {
	config := blob.ClientConfig{
		Identity:   testkit.Identity(t, "recipient"),
		Brokers:    []string{cmp.Or(ref.Broker(), "https://broker.test")},
		HTTPClient: &http.Client{Transport: oneObject(v.Stored)},
	}
	if v.SenderKeyStatus != "" {
		config.Registry = registryFunc(func(agent keychain.UUAID) (blob.Badge, error) {
			if v.SenderKeyStatus != "active" || agent != said.Sender {
				return blob.Badge{}, blob.ErrNoBadge
			}
			return blob.Badge{PublicKey: said.Sig.PublicKey}, nil
		})
	}
	return newClient(t, config).DownloadAsAnyone(t.Context(), ref, blob.DownloadOptions{})
}

// oneObject stands in for every broker, without a socket.
type oneObject []byte

func (stored oneObject) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch {
	case strings.HasSuffix(r.URL.Path, "/challenge"):
		_, _ = io.Copy(w, r.Body)
	case stored == nil:
		answer(http.StatusNotFound, `{"code": "blob_not_found"}`)(w, r)
	case strings.HasSuffix(r.URL.Path, "/redeem"):
		fmt.Fprint(w, `{"download": {"url": "object"}}`)
	default:
		w.Header().Set("Content-Length", fmt.Sprint(len(stored)))
		_, _ = w.Write(stored)
	}
	return w.Result(), nil
}

// rebuild encrypts with the vector's key, nonce and time.
func (v vector) rebuild(t *testing.T, said claims) {
	sender, err := keychain.FromSeed(v.SenderSeed)
	require.NoError(t, err)
	time.Sleep(time.Until(said.CreatedAt))
	testkit.FixRandom(t, said.DEK, said.Nonce)
	draft := blob.Draft{To: said.Recipient, EnvelopeID: said.EnvelopeID, TTL: max(time.Until(said.Expiry), time.Nanosecond)}
	ref, stored, err := blob.Encrypt(nil, sender, draft, blob.Location{Broker: said.Broker, Object: said.Object}, v.Plaintext)
	require.NoError(t, err)
	assert.Equal(t, hex.EncodeToString(v.Stored), hex.EncodeToString(stored))

	if said.ChallengeID == "" { // This module writes none.
		want, err := jcs.Transform([]byte(v.Ref))
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(ref.Bytes()))
	}
}
