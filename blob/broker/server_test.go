package broker_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/keychain"
)

func listen(t *testing.T, handler http.Handler) *httptest.Server {
	host := httptest.NewServer(handler)
	t.Cleanup(host.Close)
	return host
}

func (r *rig) roundTrip(url string) {
	client, err := blob.NewClient(blob.ClientConfig{Identity: r.alice.key, Brokers: []string{url}})
	require.NoError(r, err)
	defer client.Close()
	ref, err := client.Upload(r.Context(), blob.Draft{To: r.alice.agent}, bytes.NewReader(content), blob.UploadOptions{})
	require.NoError(r, err)
	data, err := client.Download(r.Context(), ref, blob.DownloadOptions{})
	require.NoError(r, err)
	assert.Equal(r, content, data)
}

func TestItWorksUnderAPrefixAndBehindAProxyThatHidesIt(t *testing.T) {
	r := newRig(t, broker.ServerConfig{})
	mux := http.NewServeMux()
	mux.Handle("/files/", http.StripPrefix("/files", r.server))
	mux.HandleFunc("/proxied/", func(w http.ResponseWriter, request *http.Request) {
		request.Host, request.RequestURI = "inside.test", strings.TrimPrefix(request.RequestURI, "/proxied")
		http.StripPrefix("/proxied", r.server).ServeHTTP(w, request)
	})
	host := listen(t, mux)
	r.roundTrip(host.URL + "/files")
	r.roundTrip(host.URL + "/proxied")
}

func TestATicketsURLIsWholeForOtherClients(t *testing.T) {
	for publicURL, want := range map[string]string{"": "https://host.test/files", "https://blobs.test/b/": "https://blobs.test/b"} {
		r := newRig(t, broker.ServerConfig{PublicURL: publicURL})
		body := r.alice.sign(r.alice.payload(protocol.Reserve, "", r.terms(content, day)))
		request := httptest.NewRequest(http.MethodPost, "/files/pillar/blobs/reserve", bytes.NewReader(body))
		request.Host, request.URL.Path = "host.test", protocol.Reserve.Path()
		request.Header.Set("X-Forwarded-Proto", "https")
		reserved := r.ok(r.serve(request))
		assert.Contains(t, reserved.Upload.URL, want+"/objects/"+reserved.Object+"?ticket=")
		assert.EqualValues(t, 900, reserved.Upload.ExpiresIn)
	}
}

// beginUpload sends half of the content over a real connection, and waits until
// the broker has it.
func (r *rig) beginUpload(host *httptest.Server, reserved reply) net.Conn {
	connection, err := net.Dial("tcp", host.Listener.Addr().String())
	require.NoError(r, err)
	r.Cleanup(func() { connection.Close() })
	_, err = fmt.Fprintf(connection, "PUT %s HTTP/1.1\r\nHost: broker\r\nContent-Length: %d\r\n\r\n%s", reserved.Upload.Path, len(content), content[:5])
	require.NoError(r, err)
	r.await(func(stats broker.Stats) bool { return stats.UploadedBytes == 5 })
	return connection
}

func (r *rig) await(reached func(broker.Stats) bool) {
	require.Eventually(r, func() bool { return reached(r.server.Stats()) }, time.Minute, time.Millisecond)
}

func TestAnInterruptedUploadLeavesNoFile(t *testing.T) {
	for name, interrupt := range map[string]func(*rig, net.Conn){
		"the sender hangs up": func(_ *rig, connection net.Conn) { connection.Close() },
		"the broker closes":   func(r *rig, _ net.Conn) { require.NoError(r, r.server.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, broker.ServerConfig{})
			connection := r.beginUpload(listen(t, r.server), r.reserve())
			require.Len(t, r.files(), 1)
			interrupt(r, connection)
			r.await(func(stats broker.Stats) bool { return stats.StoredBytes == 0 })
			assert.Empty(t, r.files())
		})
	}
}

func TestARepeatedUploadBreaksOffTheOneThatHangs(t *testing.T) {
	r := newRig(t, broker.ServerConfig{})
	reserved := r.reserve()
	hanging := r.beginUpload(listen(t, r.server), reserved)
	r.ok(r.put(reserved, content))
	answer, _ := io.ReadAll(hanging)
	assert.Contains(t, string(answer), "upload_failed")
	r.ok(r.alice.act(protocol.Finalize, reserved.Object))
}

func TestAnUploadThatTricklesRunsOutOfTime(t *testing.T) {
	r := newRig(t, broker.ServerConfig{})
	reserved := r.reserve()
	r.config.Limits.TicketTTL = time.Second
	r.restart()
	answer, _ := io.ReadAll(r.beginUpload(listen(t, r.server), reserved))
	assert.Contains(t, string(answer), "upload_failed")
	assert.Empty(t, r.files())
}

func FuzzRequests(f *testing.F) {
	r := newRig(f, limited(broker.FleetLimits()))
	f.Add(r.alice.sign(r.alice.payload(protocol.Reserve, "", r.terms(content, day))))
	f.Add(r.bob.sign(r.bob.payload(protocol.Redeem, r.store(), protocol.Terms{})))
	f.Add(fmt.Appendf(nil, `{"action": "redeem", "agent_uuaid": %q, "object_id": %q}`, r.bob.agent, unknownObject))
	f.Fuzz(func(t *testing.T, body []byte) {
		r.TB = t
		for _, path := range []string{protocol.ChallengePath, protocol.Reserve.Path(), protocol.Finalize.Path(), protocol.Redeem.Path()} {
			requireOrderly(t, r.alice.post(path, body))
		}
	})
}

// FuzzReserve gets past the signature, which FuzzRequests cannot.
func FuzzReserve(f *testing.F) {
	r := newRig(f, limited(broker.FleetLimits()))
	good := r.terms(content, day)
	f.Add(good.Recipient.String(), good.SHA256, good.Bytes, good.ExpiresAt)
	f.Fuzz(func(t *testing.T, recipient, hash string, size int64, expiry string) {
		r.TB = t
		payload := r.alice.payload(protocol.Reserve, "", protocol.Terms{Recipient: keychain.UUAID(recipient), SHA256: hash, Bytes: size, ExpiresAt: expiry})
		body, err := protocol.Wrap(r.alice.key, r.alice.keyID, payload)
		if err != nil {
			t.Skip("it has no canonical form")
		}
		got := r.alice.post(protocol.Reserve.Path(), body)
		requireOrderly(t, got)
		require.True(t, got.code() != "" || size > 0 && size <= 50<<20)
	})
}

func FuzzTicket(f *testing.F) {
	r := newRig(f, broker.ServerConfig{})
	reserved := r.upload()
	r.ok(r.alice.act(protocol.Finalize, reserved.Object))
	_, query, _ := strings.Cut(reserved.Upload.Path, "?")
	f.Add(query)
	f.Fuzz(func(t *testing.T, query string) {
		r.TB = t
		request := httptest.NewRequest(http.MethodGet, "/objects/"+reserved.Object, nil)
		request.URL.RawQuery = query
		require.Equal(t, "download_ticket_invalid", r.serve(request).code())
	})
}

func requireOrderly(t *testing.T, got reply) {
	require.Less(t, got.status(), http.StatusInternalServerError)
	require.True(t, got.status() == http.StatusOK || protocol.Refusals[got.code()] != nil, got.Body.String())
}
