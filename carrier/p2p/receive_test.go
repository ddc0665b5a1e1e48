package p2p

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

func TestDirectMailMeetsACarriersChecks(t *testing.T) {
	bob := join(t, nil, listening())
	alice := join(t, nil, listening(bob))
	from, to := alice.Identity(), bob.Peer()
	var stale []byte
	synctest.Test(t, func(t *testing.T) { stale = seal(t, from, to, `{}`) }) // Its clock says 2000.

	for want, raw := range map[*refusal.Error][]byte{
		refusal.ErrBadJSON:        []byte("{"),
		refusal.ErrBadSignature:   bytes.Replace(seal(t, from, to, `{}`), []byte(`"message"`), []byte(`"request"`), 1),
		refusal.ErrWrongRecipient: seal(t, from, alice.Peer(), `{}`),
		refusal.ErrBodyTooLarge:   seal(t, from, to, `"`+strings.Repeat("x", 300<<10)+`"`),
		refusal.ErrStaleEnvelope:  stale,
	} {
		err := alice.offer(t, bob, raw)
		require.ErrorIs(t, err, want)
		require.False(t, refusal.Temporary(err), want.Code)
	}
	require.Zero(t, count(t, bob.Agent, mailbox.Query{}))

	s, err := alice.node.host.NewStream(soon(t), bob.node.host.ID(), mailProtocol)
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, binary.Write(s, binary.BigEndian, uint32(carrier.MaxEnvelopeBytes+1)))
	refused, err := readAnswer(s)
	require.NoError(t, err)
	require.ErrorIs(t, refused, refusal.ErrBodyTooLarge, "the length alone is enough")
}

func TestBudgetsCountNewMailAndSendTheRestToTheCarriers(t *testing.T) {
	c := carriertest.New(t)
	bob := join(t, c, Config{Listen: loopback, Limits: carrier.Limits{SendsPerSender: 2}})
	alice := join(t, c, listening(bob))
	first := seal(t, alice.Identity(), bob.Peer(), `1`)
	for _, raw := range [][]byte{first, first, first, seal(t, alice.Identity(), bob.Peer(), `2`), first} {
		require.NoError(t, alice.offer(t, bob, raw))
	}
	var refused *refusal.Error
	require.ErrorAs(t, alice.offer(t, bob, seal(t, alice.Identity(), bob.Peer(), `3`)), &refused)
	require.ErrorIs(t, refused, refusal.ErrRateLimited)
	require.Positive(t, refused.RetryAfter)

	_, err := alice.Send(soon(t), bob.Peer(), mailbox.Text("over the budget"))
	require.NoError(t, err)
	require.Len(t, c.Held(bob.Peer().UUAID), 1)
	require.Equal(t, 2, count(t, bob.Agent, unread))
}

func TestNewKeysShareTheirNetworksBudget(t *testing.T) {
	bob := join(t, nil, Config{Listen: loopback, Limits: carrier.Limits{SendsPerNetwork: 1}})
	alice, carol := join(t, nil, listening(bob)), join(t, nil, listening(bob))
	require.NoError(t, alice.offer(t, bob, seal(t, alice.Identity(), bob.Peer(), `{}`)))
	require.ErrorIs(t, carol.offer(t, bob, seal(t, carol.Identity(), bob.Peer(), `{}`)), refusal.ErrRateLimited)
}

func TestConsentHoldsAndOnlyStoredMailIsConfirmed(t *testing.T) {
	bob := join(t, nil, listening())
	alice, stranger := join(t, nil, listening(bob)), testkit.Identity(t, "stranger")
	require.NoError(t, bob.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
	require.NoError(t, bob.Mailbox().Allow(t.Context(), alice.Peer().UUAID))
	require.NoError(t, alice.offer(t, bob, seal(t, stranger, bob.Peer(), `{}`)))
	require.NoError(t, alice.offer(t, bob, seal(t, alice.Identity(), bob.Peer(), `{}`)))
	require.Equal(t, 1, count(t, bob.Agent, mailbox.Query{State: mailbox.Quarantined}))
	require.Equal(t, 1, count(t, bob.Agent, unread))

	require.NoError(t, bob.Close())
	_, err := alice.Send(soon(t), bob.Peer(), mailbox.Text("to a closed mailbox"))
	require.ErrorIs(t, err, mailbox.ErrQueued)
	require.ErrorIs(t, err, refusal.ErrUnavailable)
}

func framed(body string) []byte {
	var frame bytes.Buffer
	_ = writeFrame(&frame, []byte(body))
	return frame.Bytes()
}

func TestOnlyAClearAcceptanceCounts(t *testing.T) {
	for _, body := range []string{``, `{}`, `null`, `{"ACCEPTED":true}`, `{"accepted":true,"reason":"busy"}`, `{"accepted":true}` + strings.Repeat(" ", maxAnswerBytes)} {
		_, err := readAnswer(bytes.NewReader(framed(body)))
		require.ErrorIs(t, err, errBadAnswer, body)
	}
	whole := framed(`{"accepted":true} `)
	_, err := readAnswer(bytes.NewReader(whole[:len(whole)-1]))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func FuzzReadFrame(f *testing.F) {
	f.Add(framed("hello"))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 64
		r := bytes.NewReader(data)
		body, err := readFrame(r, limit, nil)
		taken := data[:len(data)-r.Len()]
		require.LessOrEqual(t, len(taken), 4+limit)
		if err == nil {
			require.Equal(t, taken, framed(string(body)))
		}
	})
}

func FuzzReadAnswer(f *testing.F) {
	f.Add(`{"accepted":true}`)
	f.Add(`{"accepted":false,"status":429,"reason":"rate\u001b[2J","fix":"a\nb","retryAfter":-1}`)
	f.Fuzz(func(t *testing.T, body string) {
		if refused, _ := readAnswer(bytes.NewReader(framed(body))); refused != nil {
			require.Equal(t, printable.Line(refused.Error()), refused.Error())
			require.GreaterOrEqual(t, refused.RetryAfter.Seconds(), 0.0)
		}
	})
}
