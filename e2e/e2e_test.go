package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func TestAnyChangeFailsToDecrypt(t *testing.T) {
	bob := testkit.Identity(t, "bob")
	for name, change := range map[string]func(*e2e.Box){
		"key":           func(box *e2e.Box) { box.EphemeralKey[0]++ },
		"key's top bit": func(box *e2e.Box) { box.EphemeralKey[31] ^= 0x80 },
		"low-order key": func(box *e2e.Box) { box.EphemeralKey = [32]byte{} },
		"iv":            func(box *e2e.Box) { box.IV[0]++ },
		"ciphertext":    func(box *e2e.Box) { box.Ciphertext[0]++ },
		"no tag":        func(box *e2e.Box) { box.Ciphertext = nil },
	} {
		box, err := e2e.Encrypt(bob.PublicKey(), []byte("hello"), "label")
		require.NoError(t, err)
		change(&box)
		_, err = e2e.Decrypt(bob, box, "label")
		require.ErrorIs(t, err, refusal.ErrDecryptFailed, name)
	}
}

func TestBoxesAreFreshAndForOneKey(t *testing.T) {
	bob := testkit.Identity(t, "bob")
	first, err := e2e.Encrypt(bob.PublicKey(), nil, "")
	require.NoError(t, err)
	second, err := e2e.Encrypt(bob.PublicKey(), nil, "")
	require.NoError(t, err)
	require.NotEqual(t, first.EphemeralKey, second.EphemeralKey)
	require.NotEqual(t, first.IV, second.IV)

	_, err = e2e.Decrypt(testkit.Identity(t, "alice"), first, "")
	require.ErrorIs(t, err, refusal.ErrDecryptFailed)
	_, err = e2e.Encrypt(keychain.PublicKey{1}, nil, "")
	require.ErrorIs(t, err, refusal.ErrWeakPublicKey)
}

func Example() {
	bob, _ := keychain.Generate()
	box, _ := e2e.Encrypt(bob.PublicKey(), []byte("hello"), "note-1")

	plaintext, _ := e2e.Decrypt(bob, box, "note-1")
	_, err := e2e.Decrypt(bob, box, "note-2")
	fmt.Println(string(plaintext), refusal.Code(err))
	// Output: hello decrypt-failed
}
