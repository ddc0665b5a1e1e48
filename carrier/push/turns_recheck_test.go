package push

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
)

type largePages struct{}

func (largePages) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{ContentLength: smallPage, Body: http.NoBody}, nil
}

// At a carrier that counts from 1, the client checks its cursor while it holds a page.
func TestATurnLastsThroughACheckButNotThroughALongPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := semaphore.NewWeighted(1)
		taker := &turnTaker{next: largePages{}, turns: turns, watching: t.Context()}
		defer taker.endTurn()
		read := func(query string) {
			response, err := taker.RoundTrip(httptest.NewRequest(http.MethodGet, "/v1/inbox/x?"+query, nil))
			require.NoError(t, err)
			response.Body.Close()
		}
		read("since=7&wait=25")
		otherHadTurn := make(chan struct{}, 1)
		go func() {
			if turns.Acquire(t.Context(), 1) == nil {
				otherHadTurn <- struct{}{}
				turns.Release(1)
			}
		}()
		synctest.Wait()

		read("since=6&wait=0")
		assert.Empty(t, otherHadTurn)
		read("since=9&wait=25")
		assert.Len(t, otherHadTurn, 1)
	})
}
