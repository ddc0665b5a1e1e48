package jsonrpc_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow/evm/internal/jsonrpc"
)

func answering(status int, body string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
}

func TestFailuresNameTheCauseAndNotTheURL(t *testing.T) {
	stopped := answering(200, "")
	defer stopped.Close()
	for want, node := range map[string]*httptest.Server{
		"nonce too low": answering(200, `{"error":{"code":-32000,"message":"nonce\u001btoo low"}}`),
		"HTTP 429":      answering(429, "slow down"),
		"not the JSON":  answering(200, "<html>"),
		"no result":     answering(200, "{}"),
		"unreachable":   stopped,
	} {
		if node == stopped {
			node.Close()
		}
		client, err := jsonrpc.New(node.URL+"/v2/api-key", nil)
		require.NoError(t, err)
		err = client.Call(t.Context(), nil, "eth_chainId")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "api-key")
		client.Close()
		node.Close()
	}
}

func Example() {
	node := answering(200, `{"jsonrpc":"2.0","id":1,"result":"0x2105"}`)
	defer node.Close()
	client, _ := jsonrpc.New(node.URL, nil)
	defer client.Close()

	var chainID string
	fmt.Println(client.Call(context.Background(), &chainID, "eth_chainId"), chainID)
	// Output: <nil> 0x2105
}
