package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPrintsTheTrade(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	require.Equal(t, `alice offers bob a secret for 1000 Gons, and half of the fee
bob opens the box: The treasure is under the third oak.
the receipt verifies: bob paid 1005, and alice got 995
alice has 995 Gons
bob has 3985 Gons
eve has 0 Gons
`, out.String())
}
