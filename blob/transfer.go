package blob

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/httpx"
)

// stallTimeout is how long a transfer may go without moving stallBytes, so that a
// broker cannot hold it for ever by trickling.
const (
	stallTimeout = time.Minute
	stallBytes   = 64 << 10
)

var errStalled = errors.New("the transfer stalled")

// transfer is one PUT or GET of an object. It reports progress, and ends its
// context if there is none.
type transfer struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	total    int64
	progress Progress

	// mu lets end wait for a read: net/http may go on reading a request's body
	// after the response has come.
	mu            sync.Mutex
	done, lastFed int64
}

func startTransfer(ctx context.Context, total int64, progress Progress) *transfer {
	t := &transfer{total: total, progress: progress}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.watchdog = time.AfterFunc(stallTimeout, func() { t.cancel(errStalled) })
	return t
}

// end returns once nothing reads through the transfer any more.
func (t *transfer) end() {
	t.cancel(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchdog.Stop()
}

// meter counts what is read from source, which begins at offset in the object.
func (t *transfer) meter(source io.Reader, offset int64) io.Reader {
	t.done, t.lastFed = offset, offset
	return meteredReader{t, source}
}

type meteredReader struct {
	*transfer
	source io.Reader
}

func (m meteredReader) Read(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.source.Read(p)
	if m.done += int64(n); m.done-m.lastFed >= stallBytes {
		m.lastFed = m.done
		m.watchdog.Reset(stallTimeout)
	}
	if n > 0 && m.progress != nil {
		m.progress(m.done, m.total)
	}
	return n, err
}

// do returns the response if it is a success.
func (t *transfer) do(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, t.broken(errors.Unwrap(err)) // The wrapper repeats the ticket.
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		body, _ := httpx.ReadAll(response.Body, response.ContentLength, protocol.MaxDocumentBytes) // The status is enough.
		return nil, refused(response, body)
	}
	return response, nil
}

func (t *transfer) broken(err error) error {
	if errors.Is(context.Cause(t.ctx), errStalled) {
		err = errStalled
	}
	return unmaskGuard(ErrBrokerUnreachable.WithCause(err))
}
