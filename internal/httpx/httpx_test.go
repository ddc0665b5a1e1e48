package httpx_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/refusal"
)

func TestReadBodyLimit(t *testing.T) {
	for _, announced := range []bool{true, false} {
		for body, want := range map[string]error{"1234": nil, "12345": refusal.ErrBodyTooLarge} {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
			if !announced {
				r.ContentLength = -1
			}
			got, err := httpx.ReadBody(httptest.NewRecorder(), r, 4, time.Hour)
			require.ErrorIs(t, err, want)
			require.Equal(t, want == nil, string(got) == body)
		}
	}
}

func TestLargeBodiesAreReservedAndReadWhole(t *testing.T) {
	const limit = 3 * httpx.SmallBody
	for _, size := range []int{httpx.SmallBody - 1, httpx.SmallBody, httpx.SmallBody + 1, limit, limit + 1} {
		for _, announced := range []int{size, -1} {
			body := strings.Repeat("x", size-1) + "y"
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
			r.ContentLength = int64(announced)
			reserved := 0
			got, err := httpx.ReadLargeBody(httptest.NewRecorder(), r, limit, time.Hour, func(rest io.Reader, size int) (io.Reader, error) {
				reserved += size
				return rest, nil
			})
			if size > limit {
				require.ErrorIs(t, err, refusal.ErrBodyTooLarge)
				continue
			}
			require.NoError(t, err)
			require.Equal(t, body, string(got))
			require.Equal(t, size >= httpx.SmallBody, reserved >= size)
		}
	}
}

// watchedBody says when a read fails, which frees what was read before.
type watchedBody struct {
	io.ReadCloser
	failed chan struct{}
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		close(b.failed)
	}
	return n, err
}

func TestStalledUploadIsAnsweredAndBrokenOff(t *testing.T) {
	for name, wrap := range map[string]func(http.ResponseWriter) http.ResponseWriter{
		"direct":            func(w http.ResponseWriter) http.ResponseWriter { return w },
		"behind middleware": func(w http.ResponseWriter) http.ResponseWriter { return struct{ http.ResponseWriter }{w} },
	} {
		t.Run(name, func(t *testing.T) {
			failed := make(chan struct{})
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r = r.Clone(r.Context())
				r.Body = watchedBody{r.Body, failed}
				_, err := httpx.ReadBody(wrap(w), r, 100, 250*time.Millisecond)
				httpx.Refuse(w, err)
			}))
			defer server.Close()
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			require.NoError(t, err)
			defer conn.Close()
			_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 50\r\n\r\nhalf")
			require.NoError(t, err)

			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			require.NoError(t, err)
			defer response.Body.Close()
			require.Equal(t, http.StatusRequestTimeout, response.StatusCode)
			require.True(t, response.Close)
			select {
			case <-failed:
			case <-time.After(time.Minute):
				t.Fatal("the body is still being read")
			}
		})
	}
}

func TestRefuseKeepsCausesPrivate(t *testing.T) {
	recorder := httptest.NewRecorder()
	httpx.Refuse(recorder, errors.New("secret path"))
	require.Equal(t, http.StatusInternalServerError, recorder.Code)
	require.JSONEq(t, fmt.Sprintf(`{"error":"internal-error","fix":%q}`, refusal.ErrInternal.Fix), recorder.Body.String())
}

func TestRefusedTamesAServersWords(t *testing.T) {
	response := &http.Response{StatusCode: 503, Header: http.Header{"Retry-After": {"999999999"}}}
	require.Equal(t, refusal.ErrBusy.WithRetryAfter(24*time.Hour), httpx.Refused(response, "busy", ""))
	refused := httpx.Refused(response, "a\x1bb", strings.Repeat("x", 1000))
	require.Equal(t, "a b", refused.Code)
	require.Len(t, refused.Fix, 400)
}

func TestClientFollowsNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/elsewhere", http.StatusFound))
	defer server.Close()
	for _, base := range []*http.Client{nil, server.Client()} {
		client, release := httpx.NewClient(base)
		response, err := client.Get(server.URL)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusFound, response.StatusCode)
		release()
	}
	require.Nil(t, server.Client().CheckRedirect, "the caller's client is unchanged")
}

func TestBaseURL(t *testing.T) {
	got, err := httpx.BaseURL(" HTTPS://Carrier.Example/Pillar//\n")
	require.NoError(t, err)
	require.Equal(t, "https://carrier.example/Pillar", got)
	for _, text := range []string{
		"", "carrier.example", "ftp://carrier.example", "http://:80", "http://carrier.example?", "http://carrier.example#x",
		"http://me:secret@carrier.example", "http://me:secret@carrier.example/%", "me:secret@carrier.example",
	} {
		_, err := httpx.BaseURL(text)
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "secret")
	}
}

func FuzzBaseURL(f *testing.F) {
	f.Add("HTTP://[::1]:80/a%2Fb/")
	f.Fuzz(func(t *testing.T, text string) {
		if once, err := httpx.BaseURL(text); err == nil {
			twice, err := httpx.BaseURL(once)
			require.NoError(t, err)
			require.Equal(t, once, twice)
		}
	})
}

func ExampleRefuse() {
	recorder := httptest.NewRecorder()
	httpx.Refuse(recorder, refusal.ErrRateLimited.WithRetryAfter(1500*time.Millisecond))
	fmt.Println(recorder.Code, recorder.Header().Get("Retry-After"))
	// Output: 429 2
}
