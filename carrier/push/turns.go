package push

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/internal/wiretime"
)

const (
	// maxLargePages is how many pages over smallPage bytes the relay holds from one carrier.
	// A page can be 8 MiB, and after an outage every inbox may have one.
	maxLargePages = 4
	smallPage     = 16 << 10
	// turnWait ends before a request's signature is too old. A turn then has turnLength,
	// or in a long queue each would come with no time left.
	turnWait   = wiretime.MaxSkew / 2
	turnLength = 30 * time.Second
)

// turnTaker is one watcher's transport. It makes a large page wait for its turn, which
// lasts until the next long-poll or [turnTaker.endTurn].
type turnTaker struct {
	next  http.RoundTripper
	turns *semaphore.Weighted
	// watching ends with the watcher.
	watching context.Context
	// cancelTurn is nil between turns.
	cancelTurn context.CancelFunc
}

func (t *turnTaker) RoundTrip(request *http.Request) (*http.Response, error) {
	// A read that does not wait may be a check of the cursor, made with the page in hand.
	if request.URL.Query().Get("wait") != "0" {
		t.endTurn()
	}
	response, err := t.next.RoundTrip(request)
	if err != nil || t.cancelTurn != nil || isSmall(response) {
		return response, err
	}
	if t.turns.TryAcquire(1) {
		t.cancelTurn = func() {}
		return response, nil
	}
	// A page that is left unread piles up at the carrier, and in HTTP/2's buffers.
	response.Body.Close()
	waiting, stopWaiting := context.WithTimeout(t.watching, turnWait)
	defer stopWaiting()
	if err := t.turns.Acquire(waiting, 1); err != nil {
		return nil, fmt.Errorf("waiting behind other inboxes' large pages: %w", err)
	}
	turn, cancel := context.WithTimeout(t.watching, turnLength)
	t.cancelTurn = cancel
	return t.next.RoundTrip(request.WithContext(turn))
}

func (t *turnTaker) endTurn() {
	if t.cancelTurn != nil {
		t.cancelTurn()
		t.cancelTurn = nil
		t.turns.Release(1)
	}
}

// isSmall looks ahead in a body of unknown length.
func isSmall(response *http.Response) bool {
	if response.ContentLength >= 0 {
		return response.ContentLength < smallPage
	}
	ahead := bufio.NewReaderSize(response.Body, smallPage)
	_, err := ahead.Peek(smallPage)
	response.Body = struct {
		io.Reader
		io.Closer
	}{ahead, response.Body}
	return err != nil
}
