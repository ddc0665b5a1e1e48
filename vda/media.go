package vda

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/pillar-go/pillar/internal/dialguard"
	"github.com/pillar-go/pillar/internal/httpx"
)

// mediaFetcher is the instrument for media.
type mediaFetcher struct {
	client *http.Client // Nil stands for a guarded one.
	limit  int64
}

func (f mediaFetcher) observe(ctx context.Context, claim MediaAvailability, _ []byte) (Observation, error) {
	if f.client == nil {
		f.client = dialguard.NewClient()
		defer f.client.CloseIdleConnections()
	}
	client, _ := httpx.NewClient(f.client) // A copy holds nothing to release.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, claim.URL, nil)
	if err != nil {
		return Observation{}, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	response, err := client.Do(request)
	if errors.Is(err, dialguard.ErrNotPublic) {
		return blind("the verifier fetches only from public addresses, over HTTPS"), nil
	}
	if err != nil {
		return Observation{}, err
	}
	defer response.Body.Close()

	answered := fmt.Sprintf("the server answered %d", response.StatusCode)
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		return f.compare(response, claim.ContentHash)
	case status == http.StatusNotFound || status == http.StatusGone:
		return Observation{Verdict: Failed, Reason: answered}, nil
	case status == http.StatusAccepted || httpx.Refused(response, "", "").Temporary():
		return Observation{Verdict: Pending, Reason: answered}, nil
	}
	// A redirect or a closed door says nothing of what lies behind it.
	return blind(answered), nil
}

func (f mediaFetcher) compare(response *http.Response, want Hash) (Observation, error) {
	tooLarge := blind(fmt.Sprintf("the content is over the verifier's limit of %d bytes", f.limit))
	if response.ContentLength > f.limit {
		return tooLarge, nil
	}
	hasher := sha256.New()
	size, err := io.Copy(hasher, http.MaxBytesReader(nil, response.Body, f.limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge, nil
	}
	if err != nil {
		return Observation{}, err
	}

	got, encoding := Hash(hasher.Sum(nil)), response.Header.Get("Content-Encoding")
	switch {
	case got == want:
		return Observation{Verified, fmt.Sprintf("the server sent %d bytes with this hash", size), got}, nil
	case encoding != "" && encoding != "identity":
		return blind("the server sends the content only compressed"), nil
	case response.Close && response.ContentLength < 0 && response.TransferEncoding == nil:
		return blind("the hash differs, but the server gave no length, so the content may have been cut short"), nil
	}
	return Observation{Failed, fmt.Sprintf("the server sent %d bytes with another hash", size), got}, nil
}
