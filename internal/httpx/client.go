package httpx

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/refusal"
)

const (
	maxCode       = 128
	maxFix        = 400
	maxRetryAfter = 24 * time.Hour
)

// NewClient returns a copy of base that follows no redirect, and a function that
// releases what the copy holds. If base is nil, the client has a transport of its
// own that keeps enough connections for concurrent requests to one server.
func NewClient(base *http.Client) (client *http.Client, release func()) {
	client, release = &http.Client{}, func() {}
	if base != nil {
		*client = *base
	} else {
		client.Transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext, // A dial outlives its request.
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 256,
			IdleConnTimeout:     90 * time.Second,
			TLSHandshakeTimeout: 10 * time.Second,
			// Without pings, every retry would go down a connection that has died silently.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		}
		release = client.CloseIdleConnections
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client, release
}

// BaseURL checks a server's URL and returns it in the one spelling under which it
// is compared and stored: scheme and host in lower case, no trailing slash.
func BaseURL(text string) (string, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil:
		return "", fmt.Errorf("not a URL: %w", errors.Unwrap(err)) // The wrapper would repeat a password.
	case parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		withoutPassword := text[strings.LastIndexByte(text, '@')+1:]
		return "", fmt.Errorf("%.200q is not a URL that begins with http:// or https:// and a host", withoutPassword)
	case parsed.User != nil || parsed.RawQuery != "" || parsed.ForceQuery || parsed.Fragment != "":
		return "", fmt.Errorf("the URL of %.200q must not have a user, a query or a fragment", parsed.Host)
	}
	parsed.Host = strings.ToLower(parsed.Host)
	return strings.TrimRight(parsed.String(), "/"), nil
}

// Refused builds the refusal that a server sent. Its words are cut and made
// printable, and a missing fix is filled in from package refusal.
func Refused(response *http.Response, code, fix string) *refusal.Error {
	refused := &refusal.Error{Code: printable.Cut(code, maxCode), Status: response.StatusCode}
	usual := "The server refused without saying what to do; ask its operator about this code"
	if known := refusal.Lookup(refused.Code); known != nil {
		usual = known.Fix
	}
	refused.Fix = cmp.Or(printable.Cut(fix, maxFix), usual)
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31); err == nil {
		refused.RetryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	return refused
}
