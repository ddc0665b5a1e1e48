package carrier_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
)

func TestPaddingDoesNotSpendTheSendersShare(t *testing.T) {
	const size = 100_000
	for name, padding := range map[string]struct{ at, with string }{
		"white space":     {`"version"`, strings.Repeat(" ", size) + `"version"`},
		"unsigned member": {`"keyId"`, `"note":"` + strings.Repeat("x", size) + `","keyId"`},
		"unsigned time":   {`"created":"`, `"created":"` + strings.Repeat("x", size)},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
				c := public(t, carrier.Limits{StoreBytes: 8 * size})
				for i := range 5 { // The share has room for one.
					env := seal(t, alice, bob, 10)
					padded := []byte(strings.Replace(string(env.Bytes()), padding.at, padding.with, 1))
					require.Greater(t, len(padded), size)
					require.Equal(t, "202", post(t, c, padded).verdict())
					assert.True(t, post(t, c, padded).Duplicate)

					held := c.Held(bob.UUAID())[i]
					assert.Equal(t, env.SHA(), held.SHA())
					assert.Equal(t, env.Size(), held.Size())
				}
			})
		})
	}
}
