package push_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
)

// slowPages takes ten seconds over each body's part past 64 KiB, and counts those that are
// there at once.
type slowPages struct {
	next http.RoundTripper

	mu        sync.Mutex
	now, most int
}

func (p *slowPages) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := p.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(body))
	if len(body) > 64<<10 {
		response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body[:64<<10]), pause{p}, bytes.NewReader(body[64<<10:])))
	}
	return response, err
}

func (p *slowPages) count(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now += change
	p.most = max(p.most, p.now)
}

type pause struct{ pages *slowPages }

func (p pause) Read([]byte) (int, error) {
	p.pages.count(1)
	time.Sleep(10 * time.Second)
	p.pages.count(-1)
	return 0, io.EOF
}

func TestABacklogIsReadAFewLargePagesAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages := &slowPages{}
		r := newRig(t, func(config *push.ServerConfig) {
			pages.next = config.HTTPClient.Transport
			config.HTTPClient = &http.Client{Transport: pages}
		})
		const identities = 12
		for i := range identities {
			id := testkit.Identity(t, fmt.Sprint("reader ", i))
			r.register(push.Registration{Identity: id, Platform: push.Android, DeviceToken: "phone"})
			time.Sleep(time.Second)
			env, err := envelope.Seal(r.alice, envelope.Draft{To: id.Peer(), Payload: fmt.Appendf(nil, `"%50000s"`, "")})
			require.NoError(t, err)
			r.deliver(env, r.a)
		}
		assert.Len(t, r.run().after(time.Minute), identities)
		assert.Zero(t, r.server.Stats().ReadFailures, "the wait for a turn is no part of a read's time")
		pages.mu.Lock()
		defer pages.mu.Unlock()
		assert.Equal(t, 4, pages.most)
	})
}
