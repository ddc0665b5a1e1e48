package envelope_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func TestDisclosedKeyOpensOneEnvelope(t *testing.T) {
	alice, bob := testkit.Identity(t, "alice"), testkit.Identity(t, "bob")
	draft := envelope.Draft{To: bob.Peer(), ID: "env-1", Payload: []byte(`{"n":1}`)}
	first, err := envelope.Seal(alice, draft)
	require.NoError(t, err)
	second, err := envelope.Seal(alice, draft)
	require.NoError(t, err)

	key, err := first.DiscloseKey(bob)
	require.NoError(t, err)
	payload, err := first.DecryptWithKey(key)
	require.NoError(t, err)
	require.Equal(t, draft.Payload, payload)

	_, err = second.DecryptWithKey(key)
	require.ErrorIs(t, err, refusal.ErrDecryptFailed)
	_, err = first.DiscloseKey(alice)
	require.ErrorIs(t, err, refusal.ErrWrongRecipient)
}
