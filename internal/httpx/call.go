package httpx

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/refusal"
)

// Call is one request to a server that answers in JSON and refuses as [Refuse]
// does.
type Call struct {
	URL string
	// Body, if not nil, is JSON to POST. Otherwise the request is a GET.
	Body   []byte
	Header http.Header
	// Limit bounds the reply in bytes, and Timeout the whole exchange. They default
	// to 64 KiB and 30 s.
	Limit   int
	Timeout time.Duration
	// Unreachable wraps every failure that is not the server's own refusal.
	Unreachable *refusal.Error
	// Failure, if set, reads the refusals of a server that words them otherwise.
	Failure func(response *http.Response, body []byte) error
}

// Do returns the body of a reply with a 2xx status.
func (c Call) Do(ctx context.Context, client *http.Client) ([]byte, error) {
	c.Limit = cmp.Or(c.Limit, 64<<10)
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, 30*time.Second))
	defer cancel()

	method := http.MethodGet
	if c.Body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL, bytes.NewReader(c.Body))
	if err != nil {
		return nil, c.Unreachable.WithCause(err)
	}
	maps.Copy(request.Header, c.Header)
	if c.Body != nil {
		request.Header["Content-Type"] = jsonType
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, c.Unreachable.WithCause(errors.Unwrap(err)) // The wrapper repeats the URL, and any secret in it.
	}
	defer response.Body.Close()

	body, err := ReadAll(response.Body, response.ContentLength, c.Limit)
	switch {
	case errors.Is(err, refusal.ErrBodyTooLarge):
		return nil, c.Unreachable.WithCause(fmt.Errorf("the reply is over %d bytes", c.Limit))
	case err != nil:
		return nil, c.Unreachable.WithCause(err)
	case response.StatusCode/100 == 2:
		return body, nil
	case c.Failure != nil:
		return nil, c.Failure(response, body)
	}
	return nil, c.failure(response, body)
}

// Decode is [Call.Do] with the reply unmarshalled into out.
func (c Call) Decode(ctx context.Context, client *http.Client, out any) error {
	body, err := c.Do(ctx, client)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, out); err != nil {
		return c.Unreachable.WithCause(fmt.Errorf("the reply is not the JSON of this route: %w", err))
	}
	return nil
}

func (c Call) failure(response *http.Response, body []byte) error {
	var refused struct {
		Error string `json:"error"`
		Fix   string `json:"fix"`
	}
	if json.Unmarshal(body, &refused) == nil && refused.Error != "" {
		return Refused(response, refused.Error, refused.Fix)
	}
	if location := response.Header.Get("Location"); location != "" {
		return c.Unreachable.WithCause(fmt.Errorf("HTTP %d redirects to %.200q, which is not followed", response.StatusCode, location))
	}
	return c.Unreachable.WithCause(fmt.Errorf("HTTP %d", response.StatusCode))
}
