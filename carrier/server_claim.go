package carrier

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/scratch"
)

// In a crowded room, a transfer has to move strideBytes within strideTime. Otherwise a
// few stalled clients would keep everyone else waiting.
const (
	strideBytes = 64 << 10
	strideTime  = 2 * time.Second
)

// claim is one transfer's part of a room.
type claim struct {
	room    *room
	network string
	// free may be called again.
	free func()
}

// watch times one stride, until done is called. If that is too slow, it breaks the
// transfer off through setDeadline.
func (c *claim) watch(setDeadline func(time.Time) error) (done func()) {
	var mu sync.Mutex // The connection must not be touched after done.
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(strideTime, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case timer == nil:
		case c.room.crowded(c.network):
			_ = setDeadline(time.Now()) // If middleware hides the connection, the others go on all the same.
			c.free()
		default:
			timer.Reset(strideTime)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// pacedBody is a large upload, read in strides.
type pacedBody struct {
	body       io.Reader
	claim      *claim
	connection *http.ResponseController
}

func (b pacedBody) Read(p []byte) (int, error) {
	defer b.claim.watch(b.connection.SetReadDeadline)()
	return scratch.Fill(p[:min(len(p), strideBytes)], b.body)
}

// pacedPage is a large page, written in strides.
type pacedPage struct {
	w     http.ResponseWriter
	claim *claim
}

func (p pacedPage) Write(data []byte) (n int, err error) {
	for stride := range slices.Chunk(data, strideBytes) {
		done := p.claim.watch(http.NewResponseController(p.w).SetWriteDeadline)
		more, err := p.w.Write(stride)
		done()
		if n += more; err != nil {
			return n, err
		}
	}
	return n, nil
}
