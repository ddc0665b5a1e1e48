// Package jsonrpc calls an EVM node over HTTP. go-ethereum's own client would
// bring tracing, metrics, WebSockets and a pairing library into every build.
package jsonrpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/refusal"
)

const (
	timeout      = time.Minute
	maxReplySize = 128 << 20
)

var errUnreachable = &refusal.Error{Code: "evm-node-unreachable", Fix: "Check the node's URL, and that the node is running"}

// Client calls one node.
type Client struct {
	url  string
	http *http.Client
	// Close releases idle connections.
	Close func()
}

// Error is a node's own refusal.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return printable.Cut(e.Message, 200) }

// New returns a client. Its errors never hold the URL, which often has an API key.
func New(nodeURL string, base *http.Client) (*Client, error) {
	parsed, err := url.Parse(strings.TrimSpace(nodeURL))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return nil, errors.New("the node's URL must begin with http:// or https:// and a host")
	}
	client, release := httpx.NewClient(base)
	return &Client{url: parsed.String(), http: client, Close: release}, nil
}

// Call decodes a method's result into result, unless that is nil.
func (c *Client) Call(ctx context.Context, result any, method string, params ...any) error {
	if err := c.call(ctx, result, method, params); err != nil {
		return fmt.Errorf("the node's %s: %w", method, err)
	}
	return nil
}

func (c *Client) call(ctx context.Context, result any, method string, params []any) error {
	body, err := json.Marshal(struct {
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  []any  `json:"params"`
	}{"2.0", 1, method, params})
	if err != nil {
		return err
	}
	var reply struct {
		Result jsontext.Value `json:"result"`
		Error  *Error         `json:"error"`
	}
	request := httpx.Call{URL: c.url, Body: body, Limit: maxReplySize, Timeout: timeout, Unreachable: errUnreachable}
	switch err := request.Decode(ctx, c.http, &reply); {
	case err != nil:
		return err
	case reply.Error != nil:
		return reply.Error
	case reply.Result == nil:
		return errors.New("the reply has no result")
	case result == nil:
		return nil
	}
	return json.Unmarshal(reply.Result, result)
}
