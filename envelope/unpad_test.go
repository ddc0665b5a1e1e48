package envelope_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/envelope"
)

func TestUnpaddedDoesNotRepeatALongTime(t *testing.T) {
	plain := resigned(t, `Z"`, strings.Repeat("0", 100_000)+`Z"`)
	size := len(plain)
	padded, err := envelope.Open(slices.Insert(plain, 1, bytes.Repeat([]byte(" "), 5000)...), time.Now())
	require.NoError(t, err)

	unpadded, err := envelope.Open(padded.Unpadded(), time.Now())
	require.NoError(t, err)
	require.Equal(t, size, unpadded.Size())
	require.Equal(t, padded.Digest(), unpadded.Digest())
}
