package mailbox_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

// onPost puts f in front of a carrier's sends.
func onPost(c *carriertest.Carrier, f func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	c.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				f(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	})
}

func slowBy(c *carriertest.Carrier, delay time.Duration) {
	onPost(c, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if retry.Sleep(r.Context(), delay) == nil {
			next.ServeHTTP(w, r)
		}
	})
}

func TestPayloadsArriveUnchanged(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		payloads := []string{`{"n":9007199254740993,"f":0.10,"_id":"<x>"}`, `[1, 2]`, `"text"`, `null`, `{}`}
		for _, payload := range payloads {
			_, err := alice.Send(t.Context(), bob.Peer(), json.RawMessage(payload))
			require.NoError(t, err)
		}
		require.Len(t, got.all(), len(payloads))
		for i, m := range got.all() {
			require.Equal(t, payloads[i], string(m.Payload))
			require.Equal(t, alice.Peer(), m.From)
		}
	})
}

func TestFromIsAddedUnlessSwitchedOff(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		document := json.RawMessage(`{ "signed": true }`)
		for _, options := range [][]mailbox.SendOption{nil, {mailbox.WithoutFrom()}} {
			_, err := alice.Send(t.Context(), bob.Peer(), document, options...)
			require.NoError(t, err)
		}
		for i, want := range []string{`{ "signed": true ,"_from":"` + alice.Peer().String() + `"}`, string(document)} {
			plaintext, err := net.Carrier.Held(bob.Peer().UUAID)[i].Decrypt(bob.Identity())
			require.NoError(t, err)
			require.Equal(t, want, string(plaintext))
		}
	})
}

func TestBadSendsStoreNothing(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent().Peer()
		for code, c := range map[string]struct {
			to      keychain.Peer
			payload any
		}{
			"unknown-peer":           {keychain.Peer{UUAID: bob.UUAID}, nil},
			"key-uuaid-mismatch":     {keychain.Peer{UUAID: bob.UUAID, PublicKey: alice.Peer().PublicKey}, nil},
			"bad-recipient":          {keychain.Peer{}, nil},
			"bad-payload":            {bob, make(chan int)},
			"reserved-member:_from":  {bob, json.RawMessage(`{"\u005ffrom":1}`)},
			"reserved-member:_error": {bob, map[string]int{"_error": 1}},
			"over-tier-limit":        {bob, strings.Repeat("x", 300_000)},
		} {
			_, err := alice.Send(t.Context(), c.to, c.payload)
			require.Equal(t, code, refusal.Code(err))
		}
		_, err := alice.Send(t.Context(), bob, nil, mailbox.WithDeadline(time.Now()))
		require.ErrorContains(t, err, "only a request has a deadline")
		_, err = alice.Send(t.Context(), bob, nil, mailbox.WithKind(mailbox.KindFile))
		require.ErrorContains(t, err, "is for files")
		_, err = alice.Request(t.Context(), bob, 7, mailbox.WithDeadline(time.Now()))
		require.ErrorContains(t, err, "JSON object")
		require.Empty(t, entries(t, alice, mailbox.Query{}))
	})
}

func TestDeadAndSlowCarriersDelayNoSendAndGetTheirCopies(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dead, slow := net.Carrier.Network().NewCarrier(), net.Carrier.Network().NewCarrier()
		dead.Stop()
		slowBy(slow, 4*time.Second)
		alice := net.Agent(through(t, testkit.Identity(t, "alice"), dead, slow, net.Carrier))
		bob := net.Agent(through(t, testkit.Identity(t, "bob"), dead, slow, net.Carrier))
		got := record(bob, "message")

		start := time.Now()
		send(t, alice, bob, "one")
		send(t, alice, bob, "two")
		require.Zero(t, time.Since(start))
		state := stats(t, alice).Carriers[0]
		require.Equal(t, 2, state.Copies)
		require.Contains(t, state.SendError, "carrier-unreachable")
		require.Contains(t, state.ReadError, "carrier-unreachable")

		require.NoError(t, alice.Close())
		require.Equal(t, 8*time.Second, time.Since(start), "Close waits for the slow carrier, not for the dead one")
		require.Len(t, slow.Held(bob.Peer().UUAID), 2)

		dead.Start()
		net.Restart(alice)
		pass(time.Minute)
		require.Len(t, dead.Held(bob.Peer().UUAID), 2)
		require.Equal(t, []string{"one", "two"}, got.texts())
	})
}

func TestCloseWaitsAtMostTenSeconds(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		slow := net.Carrier.Network().NewCarrier()
		slowBy(slow, 9*time.Second)
		alice, bob := net.Agent(through(t, testkit.Identity(t, "alice"), slow, net.Carrier)), net.Agent()
		for range 3 {
			send(t, alice, bob, "hi")
		}
		start := time.Now()
		require.NoError(t, alice.Close())
		require.Equal(t, 10*time.Second, time.Since(start))
		_, err := alice.Send(t.Context(), bob.Peer(), nil)
		require.ErrorIs(t, err, mailbox.ErrClosed)
	})
}

func TestQueuedMailSurvivesARestartAndKeepsItsOrder(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		net.Carrier.Stop()
		for _, text := range []string{"one", "two"} {
			id, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text(text))
			require.ErrorIs(t, err, mailbox.ErrQueued)
			require.ErrorIs(t, err, refusal.ErrCarrierUnreachable)
			require.NotEmpty(t, id)
		}
		alice = net.Restart(alice)
		pass(time.Hour)
		require.Equal(t, 2, stats(t, alice).Outbox)
		require.Equal(t, time.Hour, stats(t, alice).OutboxAge)

		net.Carrier.Start()
		send(t, alice, bob, "three") // It does not sit out the pause.
		pass(time.Minute)
		require.Equal(t, []string{"one", "two", "three"}, got.texts())
	})
}

func TestSendThatOutlastsItsContextIsQueued(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		slowBy(net.Carrier, 5*time.Second)
		_, err := alice.Send(within(t, time.Second), bob.Peer(), mailbox.Text("hi"))
		require.ErrorIs(t, err, mailbox.ErrQueued)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		pass(time.Minute)
		require.Equal(t, []string{"hi"}, got.texts())
	})
}

func TestRefusalIsFinalOnlyWhenEveryCarrierRefuses(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		other := net.Carrier.Network().NewCarrier()
		alice, bob := net.Agent(through(t, testkit.Identity(t, "alice"), other, net.Carrier)), net.Agent()
		got := record(bob, "message")
		other.Refuse(refusal.ErrNotAdmitted)
		send(t, alice, bob, "one")

		net.Carrier.Refuse(refusal.ErrNotAdmitted)
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("two"))
		require.ErrorIs(t, err, refusal.ErrNotAdmitted)
		require.NotErrorIs(t, err, mailbox.ErrQueued)

		net.Carrier.Refuse(refusal.ErrCarrierFull)
		_, err = alice.Send(t.Context(), bob.Peer(), mailbox.Text("three"))
		require.ErrorIs(t, err, mailbox.ErrQueued)

		net.Carrier.Refuse(nil)
		pass(time.Hour)
		require.Equal(t, []string{"one", "three"}, got.texts())
		refused := only(t, alice, mailbox.Refused)
		require.Contains(t, refused.Reason, "not-admitted")
		require.NoError(t, alice.Mailbox().Replay(t.Context(), refused.Seq))
		require.Equal(t, []string{"one", "three", "two"}, got.texts())
	})
}

func TestOutboxPacesItselfUnderRateLimits(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		var posts atomic.Int64
		onPost(net.Carrier, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			posts.Add(1)
			next.ServeHTTP(w, r)
		})
		var want []string
		for i := range 35 {
			want = append(want, strconv.Itoa(i))
			_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text(want[i]))
			if i >= 10 {
				require.ErrorIs(t, err, mailbox.ErrQueued)
				require.ErrorIs(t, err, refusal.ErrRateLimited)
			}
		}
		require.NoError(t, alice.Shutdown(t.Context()), "it waits for a carrier that only asks for patience")
		require.Equal(t, want, got.texts())
		require.Equal(t, int64(35+3), posts.Load(), "one refusal for each window")
	}, carriertest.WithLimits(carrier.Limits{SendsPerSender: 10}))
}

func TestOldMailIsResealedUnderItsID(t *testing.T) {
	for name, arrived := range map[string]bool{"never arrived": false, "arrived unconfirmed": true} {
		t.Run(name, func(t *testing.T) {
			onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
				alice, bob := net.Agent(), testkit.Identity(t, "bob")
				onPost(net.Carrier, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if arrived {
						next.ServeHTTP(w, r)
					}
					panic(http.ErrAbortHandler)
				})
				id, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("hi"))
				require.ErrorIs(t, err, mailbox.ErrQueued)
				require.NoError(t, alice.Close())
				pass(25 * time.Hour)

				net.Carrier.Intercept(nil)
				alice = net.Restart(alice)
				require.Equal(t, id, only(t, alice, mailbox.Sent).ID)
				held := net.Carrier.Held(bob.UUAID())
				require.Len(t, held, 1)
				require.Equal(t, id, held[0].ID())
				require.Equal(t, arrived, time.Since(held[0].CreatedAt()) > 24*time.Hour)
				require.Equal(t, []string{"hi"}, record(net.Agent(mailboxtest.WithIdentity(bob)), "message").texts())
			})
		})
	}
}

func TestSpareCopyIsGivenUpAfterADay(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dead := net.Carrier.Network().NewCarrier()
		dead.Stop()
		alice, bob := net.Agent(through(t, testkit.Identity(t, "alice"), dead, net.Carrier)), testkit.Identity(t, "bob")
		_, err := alice.Send(t.Context(), bob.Peer(), nil)
		require.NoError(t, err)
		require.NoError(t, alice.Close())
		pass(25 * time.Hour)
		dead.Start()
		require.Zero(t, stats(t, net.Restart(alice)).Carriers[0].Copies)
		require.Empty(t, dead.Held(bob.UUAID()))
	})
}

func TestKeyMakesASendIdempotent(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob, carol := net.Agent(), net.Agent(), net.Agent()
		got := record(bob, "message")
		key := mailbox.WithKey("order 7")
		id := send(t, alice, bob, "first", key)
		require.Equal(t, id, send(t, alice, bob, "second", key))
		require.NotEqual(t, id, send(t, alice, carol, "first", key))

		amnesiac := net.Agent(mailboxtest.WithIdentity(alice.Identity()))
		require.Equal(t, id, send(t, amnesiac, bob, "third", key), "the key outlasts the mailbox")
		require.Equal(t, []string{"first"}, got.texts())
	})
}
