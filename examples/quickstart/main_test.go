package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPrintsTheExchange(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Regexp(t, `^carrier: http://127\.0\.0\.1:\d+
alice:   uuaid:foundation:agent:\S+
bob:     uuaid:foundation:agent:\S+
alice asks: what is 2 \+ 3\?
bob acks
bob replies: 5
$`, out.String())
}
