package mailboxtest_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pair is two agents, of which bob notes the text of all that he handles.
type pair struct {
	*mailboxtest.Network
	t          *testing.T
	alice, bob *mailbox.Agent

	mu  sync.Mutex
	got []string
}

func withPair(t *testing.T, test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		net := mailboxtest.New(t)
		p := &pair{Network: net, t: t, alice: net.Agent(), bob: net.Agent()}
		p.bob.Handle(mailbox.AnyKind, p.note)
		test(t, p)
	})
}

func (p *pair) note(_ context.Context, m *mailbox.Message) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.got = append(p.got, m.Text())
	return nil
}

func (p *pair) send(kind, text string) {
	_, err := p.alice.Send(p.t.Context(), p.bob.Peer(), mailbox.Text(text), mailbox.WithKind(kind))
	require.NoError(p.t, err)
}

func (p *pair) after(wait time.Duration) []string {
	time.Sleep(wait)
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.got)
}

func TestDropLosesOneMessageOfItsKind(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.Drop("note")
		p.send("other", "1")
		p.send("note", "2")
		p.send("note", "3")
		p.Drop("")
		p.send("other", "4")
		require.Equal(t, []string{"1", "3"}, p.after(time.Hour))
	})
}

func TestDelayLetsLaterMailOvertake(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.Delay("note", time.Hour)
		p.send("note", "1")
		p.send("note", "2")
		require.Equal(t, []string{"2"}, p.after(time.Hour-time.Second))
		require.Equal(t, []string{"2", "1"}, p.after(time.Second))

		p.Delay("note", time.Hour)
		p.send("note", "still on its way when the test ends")
	})
}

func TestDelayOutlastsWhatACarrierWouldRefuse(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.Delay("note", 25*time.Hour)
		p.send("note", "older than a day")
		require.NoError(t, errors.Join(p.alice.Close(), p.bob.Close())) // A day of polls takes a while.
		time.Sleep(25*time.Hour - time.Minute)
		p.Restart(p.bob).Handle("note", p.note)
		require.Equal(t, []string{"older than a day"}, p.after(time.Minute))
	})
}

func TestRepeatBringsASecondCopyThatIsHandledOnce(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.Repeat("note")
		p.send("note", "1")
		require.Equal(t, []string{"1"}, p.after(time.Minute))

		// With the carrier's copy gone, only the repeat can have brought it.
		p.Carrier.Stop()
		p.Repeat("note")
		_, err := p.alice.Send(t.Context(), p.bob.Peer(), mailbox.Text("2"), mailbox.WithKind("note"))
		require.ErrorIs(t, err, mailbox.ErrQueued)
		require.Equal(t, []string{"1", "2"}, p.after(0))
		p.Carrier.Start()
		require.Equal(t, []string{"1", "2"}, p.after(time.Hour))
		require.Len(t, p.Carrier.Held(p.bob.Peer().UUAID), 2)
	})
}

func TestRestartKeepsIdentityAndMailButNoHandlers(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.send("note", "before")
		p.after(0)
		require.NoError(t, p.bob.Close())
		p.send("note", "while down")

		again := p.Restart(p.bob)
		require.Equal(t, p.bob.Peer(), again.Peer())
		require.Equal(t, []string{"before"}, p.after(time.Minute))
		again.Handle("note", p.note)
		require.Equal(t, []string{"before", "while down"}, p.after(0))
	})
}

func TestOptionsReachTheAgent(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		id := testkit.Identity(t, "carol")
		carol := p.Agent(mailboxtest.WithIdentity(id), mailboxtest.WithOptions(mailbox.Options{MaxAttempts: 1}))
		carol.Handle("request", func(context.Context, *mailbox.Message) error { return io.EOF })
		start := time.Now()
		_, err := p.alice.Ask(t.Context(), id.Peer(), nil)
		require.ErrorAs(t, err, new(*mailbox.ReplyError))
		require.Zero(t, time.Since(start), "there was no retry")
	})
}

func BenchmarkAskAndReplyTest(b *testing.B) {
	for b.Loop() {
		t, done := testkit.StandIn()
		net := mailboxtest.New(t)
		alice, bob := net.Agent(), net.Agent()
		bob.Handle("request", pong)
		_, err := alice.Ask(b.Context(), bob.Peer(), nil)
		require.NoError(b, err)
		done()
	}
}
