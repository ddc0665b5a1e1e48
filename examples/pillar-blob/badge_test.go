package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/internal/testkit"
)

func TestKeyIDMakesTheBrokerAskForABadge(t *testing.T) {
	asked := make(chan string, 8)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.Path
		http.NotFound(w, r)
	}))
	defer registry.Close()
	w := newWorld(t, "--registry", registry.URL, "--registry-key", testkit.Identity(t, "registry").PublicKey().String())

	w.send("self-certified")
	assert.Empty(t, asked)
	w.fails("registry_key_inactive: ", "alice", "send", "bob", "sent", "--key-id", "key-1")
	if assert.NotEmpty(t, asked) {
		assert.Equal(t, fmt.Sprint("/iaaso/v1/badge/", w.alice.Peer().UUAID), <-asked)
	}
}
