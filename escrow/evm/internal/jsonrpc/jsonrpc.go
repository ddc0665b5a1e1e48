// Package jsonrpc calls an EVM node over HTTP. go-ethereum's own client would
// bring tracing, metrics, WebSockets and a pairing library into every build.
package jsonrpc

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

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

// executionFaults is how nodes say that code ran and failed. Only a revert has a
// code that they agree on.
var executionFaults = regexp.MustCompile(
	`(?i)revert|vm execution error|evm error|invalid opcode|invalid jump|stack underflow|stack limit|out of gas|gas required exceeds`)

// ExecutionFailed reports whether the node ran a call, and the call failed.
func (e *Error) ExecutionFailed() bool { return e.Code == 3 || executionFaults.MatchString(e.Message) }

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
	request := httpx.Call{URL: c.url, Body: body, Limit: maxReplySize, Timeout: timeout, Unreachable: errUnreachable, Failure: failure}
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
	return json.Unmarshal(reply.Result, result, nullIsZero)
}

// failure reads a refusal that comes with an HTTP error, as those of hosted nodes do.
func failure(response *http.Response, body []byte) error {
	var reply struct {
		Error *Error `json:"error"`
	}
	if json.Unmarshal(body, &reply) == nil && reply.Error != nil {
		return reply.Error
	}
	return errUnreachable.WithCause(fmt.Errorf("HTTP %d", response.StatusCode))
}

// nullIsZero is for go-ethereum's types, which refuse null. Nodes write it for what
// a transaction lacks, such as the payee of one that creates a contract.
var nullIsZero = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ json.Unmarshaler) error {
	if decoder.PeekKind() != 'n' {
		return errors.ErrUnsupported
	}
	return decoder.SkipValue()
}))
