package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func TestBoxWithBorrowedEphemeralKeyDisclosesNothing(t *testing.T) {
	bob := testkit.Identity(t, "bob")
	secret, err := e2e.Encrypt(bob.PublicKey(), []byte("secret"), "label")
	require.NoError(t, err)

	key, err := e2e.DiscloseKey(bob, secret, "label")
	require.NoError(t, err)
	plaintext, err := e2e.DecryptWithKey(key, secret, "label")
	require.NoError(t, err)
	require.Equal(t, "secret", string(plaintext))

	key, err = e2e.DiscloseKey(bob, e2e.Box{EphemeralKey: secret.EphemeralKey, Ciphertext: make([]byte, 32)}, "label")
	require.ErrorIs(t, err, refusal.ErrDecryptFailed)
	require.Zero(t, key)
}
