package httpx

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/refusal"
)

// SmallBody is how much memory a body gets before its bytes come.
const SmallBody = 64 << 10

// ReadBody reads a request's body of at most limit bytes within timeout. It fails
// with [refusal.ErrBodyTooLarge] or [refusal.ErrUploadIncomplete].
func ReadBody(w http.ResponseWriter, r *http.Request, limit int, timeout time.Duration) ([]byte, error) {
	return ReadLargeBody(w, r, limit, timeout, nil)
}

// Reserve is told how many bytes a large body may have in all. It returns the reader
// through which to take the rest of them, or a refusal.
type Reserve func(rest io.Reader, size int) (io.Reader, error)

// ReadLargeBody is [ReadBody] that calls reserve once [SmallBody] bytes have come. After
// a timeout, reserve may still be called.
func ReadLargeBody(w http.ResponseWriter, r *http.Request, limit int, timeout time.Duration, reserve Reserve) ([]byte, error) {
	body, err := readInTime(w, r, limit, timeout, reserve)
	if err != nil && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close") // Or net/http would wait for the rest.
	}
	return body, err
}

func readInTime(w http.ResponseWriter, r *http.Request, limit int, timeout time.Duration, reserve Reserve) ([]byte, error) {
	if r.ContentLength > int64(limit) {
		return nil, refusal.ErrBodyTooLarge
	}
	if limitUpload(w, r, timeout) {
		return read(r, limit, reserve)
	}

	// The host's middleware hides the connection. Returning from the handler is
	// then the only way to make net/http break the read off. That frees the body;
	// the socket stays until the client leaves or the host's ReadTimeout ends it.
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	var body []byte
	done := make(chan error, 1)
	go func() {
		var err error
		body, err = read(r, limit, reserve)
		done <- err
	}()
	select {
	case err := <-done:
		return body, err
	case <-ctx.Done():
		return nil, refusal.ErrUploadIncomplete
	}
}

// IgnoreBody is for a route that takes no body. net/http reads one all the same
// before it answers, and this keeps it from waiting longer than timeout.
func IgnoreBody(w http.ResponseWriter, r *http.Request, timeout time.Duration) {
	if r.ContentLength != 0 {
		limitUpload(w, r, timeout)
	}
}

// limitUpload reports whether reading the body will now fail within timeout.
func limitUpload(w http.ResponseWriter, r *http.Request, timeout time.Duration) bool {
	if host := Host(r); host != nil && host.ReadTimeout > 0 && host.ReadTimeout <= timeout {
		return true
	}
	return http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout)) == nil
}

func read(r *http.Request, limit int, reserve Reserve) ([]byte, error) {
	body, err := readAll(r.Body, r.ContentLength, limit, reserve)
	if _, hostsLimit := errors.AsType[*http.MaxBytesError](err); hostsLimit {
		return nil, refusal.ErrBodyTooLarge // Sending it again would not help.
	}
	if err != nil && refusal.Code(err) == "" {
		return nil, refusal.ErrUploadIncomplete.WithCause(err)
	}
	return body, err
}

// ReadAll reads a body that is announced to have length bytes, or -1. Past limit
// it fails with [refusal.ErrBodyTooLarge].
func ReadAll(body io.Reader, length int64, limit int) ([]byte, error) {
	return readAll(body, length, limit, nil)
}

func readAll(body io.Reader, length int64, limit int, reserve Reserve) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(length, 0), SmallBody)+bytes.MinRead))
	part := &io.LimitedReader{R: body, N: min(int64(limit)+1, SmallBody)}
	if _, err := buffer.ReadFrom(part); err != nil {
		return nil, err
	}
	if buffer.Len() == SmallBody {
		part.N = int64(limit) + 1 - SmallBody
		size := limit
		if length >= 0 {
			size = int(min(length, int64(limit)))
		}
		if reserve != nil {
			rest, err := reserve(body, size)
			if err != nil {
				_, _ = io.Copy(io.Discard, part) // A client that is still writing would miss the answer.
				return nil, err
			}
			part.R = rest
		}
		if length > SmallBody {
			buffer.Grow(max(size-SmallBody, 0) + bytes.MinRead)
		}
		if _, err := buffer.ReadFrom(part); err != nil {
			return nil, err
		}
	}
	if buffer.Len() > limit {
		return nil, refusal.ErrBodyTooLarge
	}
	return buffer.Bytes(), nil
}

// Host returns the server that took the request, or nil.
func Host(r *http.Request) *http.Server {
	host, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	return host
}
