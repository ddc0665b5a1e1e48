package refusal_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/refusal"
)

// upstreamCodes are those that upstream documents, by status. 0 is a client's.
var upstreamCodes = map[int]string{
	0: `carrier-unreachable carrier-bad-response over-tier-limit blob-too-large blob-key-unproven sender-key-not-active`,
	400: `stale-envelope bad-recipient bad-json keyId-sender-mismatch publicKey-sender-mismatch bad-signature
		not-object bad-version missing-or-bad-alg alg-not-active:x bad-publicKey weak-publicKey bad-signature-encoding
		missing-enc enc-alg-not-supported:x enc-alg-not-active:x bad-epk bad-iv bad-ct bad-canonical verify-threw`,
	401: `missing-auth-headers bad-pubkey bad-sig-encoding clock-skew uuaid-pubkey-mismatch delegation-unparseable
		delegation-too-large delegation-principal-mismatch delegation-delegate-key-mismatch delegation-inbox-denied`,
	403: `delegation-invalid:expired`,
	404: `not-found not-a-seed`,
	409: `envelope-id-conflict`,
	413: `body-too-large`,
	429: `rate-limited`,
	500: `internal-error`,
	503: `carrier-full busy`,
}

func TestEveryUpstreamCodeHasItsStatus(t *testing.T) {
	for status, codes := range upstreamCodes {
		for code := range strings.FieldsSeq(codes) {
			require.NotNil(t, refusal.Lookup(code), code)
			require.Equal(t, status, refusal.Lookup(code).Status, code)
		}
	}
	require.Nil(t, refusal.Lookup("bad"))
}

func TestEveryCodeIsUniqueAndHasAFix(t *testing.T) {
	for _, refused := range refusal.All() {
		require.Same(t, refused, refusal.Lookup(refused.Code))
		require.Regexp(t, `^[A-Z][ -~]{20,}$`, refused.Fix)
	}
}

func TestIsAndAs(t *testing.T) {
	family := refusal.ErrDelegationInvalid
	before := *family
	err := fmt.Errorf("send: %w", family.WithDetail("expired").WithStatus(401).WithRetryAfter(time.Second).WithCause(io.EOF))
	require.Equal(t, before, *family, "the shared value is unchanged")

	for _, target := range []error{family, family.WithDetail("expired"), io.EOF} {
		require.ErrorIs(t, err, target)
	}
	require.NotErrorIs(t, err, family.WithDetail("bad-time"))
	require.NotErrorIs(t, refusal.ErrBadSignatureEncoding, refusal.ErrBadSignature)
	require.ErrorIs(t, refusal.ErrBadVersion.WithDetail("a:b"), refusal.ErrBadVersion)

	var refused *refusal.Error
	require.ErrorAs(t, err, &refused)
	require.Equal(t, refusal.Error{
		Code: "delegation-invalid:expired", Status: 401, Fix: family.Fix, RetryAfter: time.Second, Cause: io.EOF,
	}, *refused)
	require.Empty(t, refusal.Code(io.EOF)+refusal.Code(nil))
}

func TestOthersTextStaysOnOneLine(t *testing.T) {
	refused := refusal.ErrBadVersion.WithDetail("\x1b\n" + strings.Repeat("é", 100)).WithCause(errors.New("a\r\nb"))
	require.Equal(t, "bad-version   "+strings.Repeat("é", 31), refused.Code)
	require.Equal(t, refused.Code+": "+refused.Fix+" (a  b)", refused.Error())
}

func TestTemporary(t *testing.T) {
	for _, err := range []error{refusal.ErrRateLimited, refusal.ErrBusy, refusal.ErrUploadIncomplete, refusal.ErrCarrierUnreachable} {
		require.True(t, refusal.Temporary(err), err)
	}
	for _, err := range []error{nil, io.EOF, refusal.ErrClockSkew, refusal.ErrOverTierLimit} {
		require.False(t, refusal.Temporary(err), err)
	}
}

func Example() {
	err := fmt.Errorf("deliver: %w", refusal.ErrDelegationInvalid.WithDetail("expired"))

	fmt.Println(refusal.Code(err))
	fmt.Println(errors.Is(err, refusal.ErrDelegationInvalid), refusal.Temporary(err))
	// Output:
	// delegation-invalid:expired
	// true false
}
