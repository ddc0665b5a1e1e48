//go:build unix

package mailbox_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/mailbox"
)

var killMessages = flag.Int("messages", 400, "how many messages are sent while carriers and the receiver are killed")

const (
	patience = 10 * time.Minute
	// stuck is the text of a message that no handler finishes while the receiver's home
	// has a file of that name.
	stuck = "stuck"
)

// beReceiver prints the text of each message once it has handled it.
func beReceiver(dir string) error {
	agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{})
	if err != nil {
		return err
	}
	agent.Handle("message", func(ctx context.Context, m *mailbox.Message) error {
		if m.Text() == stuck {
			if _, err := os.Stat(dir + "/" + stuck); err == nil {
				fmt.Println("begun")
				<-ctx.Done()
			}
		}
		_, err := fmt.Println(m.Text())
		return err
	})
	return agent.Run(context.Background())
}

// output is what one life of the receiver has printed.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// receiverProcess is a receiver that is killed and started again.
type receiverProcess struct {
	t     *testing.T
	home  string
	lives []*output
	kill  func()
}

func (r *receiverProcess) start() {
	life := &output{}
	r.lives = append(r.lives, life)
	r.kill = startRole(r.t, "receiver", r.home, func(cmd *exec.Cmd) { cmd.Stdout = life })
}

// awaitOutput waits until its lives together have printed text this often.
func (r *receiverProcess) awaitOutput(text string, times int) {
	require.Eventually(r.t, func() bool {
		found := 0
		for _, life := range r.lives {
			found += strings.Count(life.String(), text)
		}
		return found >= times
	}, patience, 5*time.Millisecond)
}

// The full size is -messages 10000.
func TestNothingIsLostWhenCarriersAndTheReceiverAreKilled(t *testing.T) {
	const senders = 4
	each := *killMessages / senders
	if testing.Short() {
		each = 16
	}
	killed, wiped, steady := startCarrier(t, t.TempDir()), startCarrier(t, t.TempDir()), startCarrier(t, t.TempDir())
	receiver := &receiverProcess{t: t, home: t.TempDir()}
	onlooker := openOn(t, receiver.home, killed.url, wiped.url, steady.url)

	// The steady carrier would hide a receiver that has lost its place at the wiped one,
	// so one more sender uses only that.
	loner := openOn(t, t.TempDir(), wiped.url)
	sendAlone := func(text string) {
		if _, err := loner.Send(t.Context(), onlooker.Peer(), mailbox.Text(text)); err != nil {
			require.ErrorIs(t, err, mailbox.ErrQueued)
		}
	}

	// Each quarter is let go by the test, so that every fault strikes while mail flows.
	quarters := [4]chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	var sending sync.WaitGroup
	for s := range senders {
		sender := openOn(t, t.TempDir(), killed.url, wiped.url, steady.url)
		sending.Go(func() {
			for i := range each {
				select {
				case <-quarters[i*len(quarters)/each]:
				case <-t.Context().Done():
					return
				}
				_, err := sender.Send(t.Context(), onlooker.Peer(), mailbox.Text(fmt.Sprintf("%d/%d", s, i)))
				assert.NoError(t, err, "one carrier is always up")
			}
		})
	}
	t.Cleanup(sending.Wait)

	// The first kill is sure to find a handler at work.
	require.NoError(t, os.WriteFile(receiver.home+"/"+stuck, nil, 0o600))
	receiver.start()
	sendAlone(stuck)
	receiver.awaitOutput("begun", 1)
	require.NoError(t, os.Remove(receiver.home+"/"+stuck))

	restartReceiver := func() { receiver.kill(); receiver.start() }
	for quarter, fault := range []func(){
		restartReceiver,
		func() { killed.kill(); killed.socket.Close() },
		func() { wiped.kill(); wiped.start(t, t.TempDir()); sendAlone("after-the-wipe") },
		restartReceiver,
	} {
		close(quarters[quarter])
		receiver.awaitOutput("/", (2*quarter+1)*senders*each/8)
		fault()
	}
	sending.Wait()
	total := int64(senders*each + 2)
	require.Eventually(t, func() bool {
		status, err := onlooker.Mailbox().Stats(t.Context())
		return err == nil && status.Head.Seq >= total && status.Unread == 0
	}, patience, 50*time.Millisecond)
	receiver.kill()

	handled, repeats := requireRepeatsOnlyAfterKills(t, receiver.lives)
	require.True(t, handled[stuck] && handled["after-the-wipe"])
	for i := range senders * each {
		require.True(t, handled[fmt.Sprintf("%d/%d", i%senders, i/senders)], "message %d of sender %d is lost", i/senders, i%senders)
	}
	t.Logf("%d messages handled, %d of them again after a kill", total, repeats)
	head, err := onlooker.Mailbox().Verify(t.Context())
	require.NoError(t, err)
	require.Equal(t, total, head.Seq, "each is stored once")
}

// requireRepeatsOnlyAfterKills allows a repeat only of the message that was a sender's
// last in an earlier life, since a sender's messages are handled one at a time.
func requireRepeatsOnlyAfterKills(t *testing.T, lives []*output) (handled map[string]bool, repeats int) {
	handled = map[string]bool{}
	inProgress := map[string]bool{}
	for _, life := range lives {
		lastOf := map[string]string{}
		for text := range strings.FieldsSeq(life.String()) {
			if handled[text] {
				require.True(t, inProgress[text], "%s was repeated though no kill interrupted it", text)
				delete(inProgress, text)
				repeats++
			}
			sender, _, _ := strings.Cut(text, "/")
			handled[text], lastOf[sender] = true, text
		}
		for _, text := range lastOf {
			inProgress[text] = true
		}
	}
	return handled, repeats
}

// beFragile dies of the request "poison", and of nothing else. It exits with 0 when its
// queue is worked off.
func beFragile(dir string) error {
	agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{})
	if err != nil {
		return err
	}
	agent.Handle("request", func(_ context.Context, m *mailbox.Message) error {
		if time.Sleep(20 * time.Millisecond); m.Text() == "poison" {
			os.Exit(3)
		}
		time.Sleep(200 * time.Millisecond)
		return nil
	})
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			if stats, err := agent.Stats(); err == nil && stats.Backlog == 0 && stats.DeadLetters > 0 {
				os.Exit(0)
			}
		}
	}()
	return agent.Run(context.Background())
}

func TestMailThatKillsTheProcessBecomesADeadLetterAndTakesNoOtherAlong(t *testing.T) {
	home, url := t.TempDir(), startCarrier(t, t.TempDir()).url
	alice, bob := openOn(t, t.TempDir(), url), openOn(t, home, url)
	send(t, alice, bob, "innocent", mailbox.WithKind("request"))
	poison := send(t, alice, bob, "poison", mailbox.WithKind("request"))
	_, err := bob.Fetch(t.Context())
	require.NoError(t, err)

	for life := 1; life <= 6; life++ {
		cmd := roleCommand(t, "fragile", home)
		if err := cmd.Run(); life < 6 {
			require.EqualError(t, err, "exit status 3")
		} else {
			require.NoError(t, err)
		}
	}
	dead := entries(t, bob, mailbox.Query{State: mailbox.DeadLetter})
	require.Len(t, dead, 1)
	require.Equal(t, poison, dead[0].ID)
	require.Contains(t, dead[0].Reason, "died 5 times")
	_, err = bob.Fetch(t.Context()) // This sends what the last life left in the outbox.
	require.NoError(t, err)
	_, err = alice.Await(within(t, patience), poison)
	require.ErrorAs(t, err, new(*mailbox.ReplyError))
}
