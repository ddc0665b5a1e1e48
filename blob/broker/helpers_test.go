package broker_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

const day = 24 * time.Hour

// content is what the tests store. A broker cannot tell it from ciphertext.
var content = []byte("0123456789")

// rig is a broker, and a sender and a recipient who take one step at a time.
type rig struct {
	testing.TB
	config     broker.ServerConfig
	server     *broker.Server
	alice, bob caller
}

func newRig(tb testing.TB, config broker.ServerConfig) *rig {
	r := &rig{TB: tb, config: config}
	if config.Path == "" {
		r.config.Path = filepath.Join(tb.TempDir(), "broker.db")
	}
	r.alice, r.bob = r.caller("alice"), r.caller("bob")
	r.start()
	tb.Cleanup(func() { assert.NoError(tb, r.server.Close()) })
	return r
}

// withRig runs a test on a fake clock.
func withRig(t *testing.T, config broker.ServerConfig, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(newRig(t, config)) })
}

func (r *rig) start() {
	var err error
	r.server, err = broker.NewServer(r.config)
	require.NoError(r, err)
}

func (r *rig) restart() {
	require.NoError(r, r.server.Close())
	r.start()
}

// restartAfter is pass for a long time, whose sweeps would cost seconds.
func (r *rig) restartAfter(d time.Duration) {
	require.NoError(r, r.server.Close())
	time.Sleep(d)
	r.start()
	synctest.Wait()
}

// pass lets fake time go by, and the sweeper finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) file(object string) string { return filepath.Join(r.config.Path+".objects", object) }

// files lists the folder of objects.
func (r *rig) files() (names []string) {
	entries, err := os.ReadDir(r.file(""))
	require.NoError(r, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// reply is a response with the members of every route's body.
type reply struct {
	*httptest.ResponseRecorder `json:"-"`
	protocol.Refusal
	Object   string          `json:"object_id"`
	Upload   protocol.Ticket `json:"upload"`
	Download protocol.Ticket `json:"download"`
	Blob     protocol.Object `json:"blob"`
}

func (r *rig) serve(request *http.Request) reply {
	got := reply{ResponseRecorder: httptest.NewRecorder()}
	r.server.ServeHTTP(got.ResponseRecorder, request)
	if got.Header().Get("Content-Type") == "application/json" {
		assert.NoError(r, json.Unmarshal(got.Body.Bytes(), &got))
	}
	return got
}

func (r reply) status() int  { return r.ResponseRecorder.Code }
func (r reply) code() string { return r.Refusal.Code }

func (r *rig) ok(got reply) reply {
	r.Helper()
	require.Equal(r, http.StatusOK, got.status(), got.Body.String())
	return got
}

func (r *rig) get(url string) reply { return r.serve(httptest.NewRequest(http.MethodGet, url, nil)) }

func (r *rig) put(reserved reply, data []byte) reply {
	return r.putFrom(reserved, bytes.NewReader(data), len(data))
}

func (r *rig) putFrom(reserved reply, body io.Reader, announced int) reply {
	request := httptest.NewRequest(http.MethodPut, reserved.Upload.URL, body)
	request.ContentLength = int64(announced)
	return r.serve(request)
}

// reserve, upload and store each take alice's content one step further.
func (r *rig) reserve() reply { return r.ok(r.alice.reserve(r.terms(content, day))) }

func (r *rig) upload() reply {
	reserved := r.reserve()
	r.ok(r.put(reserved, content))
	return reserved
}

func (r *rig) store() (object string) {
	object = r.upload().Object
	r.ok(r.alice.act(protocol.Finalize, object))
	return object
}

func (r *rig) terms(data []byte, ttl time.Duration) protocol.Terms {
	return protocol.Terms{
		Recipient: r.bob.agent, SHA256: fmt.Sprintf("%x", sha256.Sum256(data)), Bytes: int64(len(data)),
		ExpiresAt: wiretime.Format(time.Now().Add(ttl)),
	}
}

// caller signs as agent with key, from a peer address that is only ever read.
type caller struct {
	rig       *rig
	key       *keychain.Identity
	agent     keychain.UUAID
	keyID     string
	peer      string
	forwarded string
}

func (r *rig) caller(name string) caller {
	id := testkit.Identity(r, name)
	return caller{rig: r, key: id, agent: id.UUAID(), keyID: protocol.SelfCertifiedKeyID, peer: "192.0.2.1:1"}
}

func (c caller) post(path string, body []byte) reply {
	request := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
	request.RemoteAddr = c.peer
	if c.forwarded != "" {
		request.Header.Set("X-Forwarded-For", c.forwarded)
	}
	return c.rig.serve(request)
}

func (c caller) challenge(action protocol.Action, object string) reply {
	body, err := json.Marshal(protocol.Subject{Action: action, Agent: c.agent, Object: object})
	assert.NoError(c.rig, err)
	return c.post(protocol.ChallengePath, body)
}

// payload is a request with a fresh challenge.
func (c caller) payload(action protocol.Action, object string, terms protocol.Terms) protocol.Payload {
	return protocol.Payload{
		V: 1, Audience: protocol.Audience, Challenge: c.challenge(action, object).Body.Bytes(),
		Request: protocol.Request{Subject: protocol.Subject{Action: action, Agent: c.agent, Object: object}, Terms: terms},
	}
}

func (c caller) sign(payload protocol.Payload) []byte {
	body, err := protocol.Wrap(c.key, c.keyID, payload)
	assert.NoError(c.rig, err)
	return body
}

func (c caller) send(payload protocol.Payload) reply {
	return c.post(payload.Request.Action.Path(), c.sign(payload))
}

func (c caller) reserve(terms protocol.Terms) reply {
	return c.send(c.payload(protocol.Reserve, "", terms))
}

func (c caller) act(action protocol.Action, object string) reply {
	return c.send(c.payload(action, object, protocol.Terms{}))
}
