package p2p

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	ma "github.com/multiformats/go-multiaddr"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFivePeersResolveAndAskWithNoCarrier(t *testing.T) {
	members := []*member{join(t, nil, listening())}
	for i := range 4 { // Each is told only of the one before it.
		members = append(members, join(t, nil, listening(members[i])))
	}
	for _, m := range members {
		m.Handle(mailbox.KindRequest, func(ctx context.Context, request *mailbox.Message) error {
			return request.Reply(ctx, mailbox.Text(m.Peer().String()+" answers "+request.From.String()))
		})
		run(t, m.Agent)
	}
	for _, asker := range members {
		for _, asked := range members {
			profile, err := asker.node.Resolve(soon(t), asked.Peer().UUAID)
			require.NoError(t, err)
			require.Equal(t, asked.node.Addresses(), dialStrings(peerID(profile.PublicKey), profile.Addresses))

			reply, err := asker.Ask(soon(t), profile.Peer, mailbox.Text("who are you?"))
			require.NoError(t, err)
			require.Equal(t, asked.Peer().String()+" answers "+asker.Peer().String(), reply.Text())
		}
	}
	eventually(t, func() bool {
		found, err := members[0].node.Neighbours(t.Context())
		return err == nil && len(found) == 4
	})
	_, err := members[0].node.Resolve(soon(t), testkit.Identity(t, "stranger").UUAID())
	require.ErrorIs(t, err, ErrNoProfile)
}

func TestMailForAnOfflinePeerComesThroughACarrierAndIsHandledOnce(t *testing.T) {
	c := carriertest.New(t)
	seed := join(t, nil, listening())
	bob := join(t, c, listening(seed))
	bob.leave(t)

	alice := join(t, c, listening(seed))
	profile, err := alice.node.Resolve(soon(t), bob.Peer().UUAID)
	require.NoError(t, err)
	require.Equal(t, []string{c.URL}, profile.Carriers)
	_, err = alice.Send(soon(t), profile.Peer, mailbox.Text("while you were out"))
	require.NoError(t, err)
	held := c.Held(profile.UUAID)
	require.Len(t, held, 1)
	alice.leave(t)

	bob = joinFrom(t, bob.home, c, listening(seed))
	var handled atomic.Int64
	bob.Handle(mailbox.KindMessage, func(context.Context, *mailbox.Message) error {
		handled.Add(1)
		return nil
	})
	run(t, bob.Agent)
	eventually(t, func() bool { return handled.Load() == 1 })

	// The same envelope comes directly too, and then one that is handled after it.
	require.NoError(t, seed.offer(t, bob, held[0].Bytes()))
	require.Zero(t, bob.node.Stats().Received)
	require.NoError(t, seed.offer(t, bob, seal(t, alice.Identity(), bob.Peer(), `{}`)))
	eventually(t, func() bool { return handled.Load() >= 2 })
	require.NoError(t, bob.Shutdown(soon(t)))
	require.EqualValues(t, 2, handled.Load())
}

func TestQueuedMailFindsAPeerThatHasMoved(t *testing.T) {
	seed := join(t, nil, listening())
	alice, bob := join(t, nil, Config{Bootstrap: seed.node.Addresses()}), join(t, nil, listening(seed))
	_, err := alice.Send(soon(t), bob.Peer(), mailbox.Text("first"))
	require.NoError(t, err)
	require.Equal(t, 1, count(t, bob.Agent, unread), "it is stored by the time that Send returns")
	_, err = alice.node.Resolve(soon(t), bob.Peer().UUAID)
	require.NoError(t, err)

	bob.leave(t)
	_, err = alice.Send(soon(t), bob.Peer(), mailbox.Text("second"))
	require.ErrorIs(t, err, mailbox.ErrQueued)
	require.ErrorIs(t, err, ErrUnreachable)

	bob = joinFrom(t, bob.home, nil, listening(seed))
	eventually(t, func() bool { return count(t, bob.Agent, unread) == 2 })
}

func TestAPeerThatDoesNotListenGetsItsReplyWhileTheCarrierIsDown(t *testing.T) {
	c := carriertest.New(t)
	c.Stop()
	bob := join(t, c, listening())
	bob.Handle(mailbox.KindRequest, echo)
	run(t, bob.Agent)
	alice := join(t, c, Config{Bootstrap: bob.node.Addresses()})
	require.Empty(t, alice.node.Addresses())

	large := strings.Repeat("x", 200<<10)
	reply, err := alice.Ask(soon(t), bob.Peer(), mailbox.Text(large))
	require.NoError(t, err)
	require.Equal(t, large, reply.Text())
}

func TestMailIsNotLeftToACarrierThatItsRecipientDoesNotRead(t *testing.T) {
	seed := join(t, nil, listening())
	bob := join(t, nil, listening(seed))
	bob.leave(t)
	alice := join(t, carriertest.New(t), listening(seed))
	require.ErrorIs(t, alice.node.Connect(soon(t), bob.Peer()), mailbox.ErrNoSharedCarrier)
	_, err := alice.Send(soon(t), bob.Peer(), mailbox.Text("hello"))
	require.NoError(t, err)

	bob = joinFrom(t, bob.home, nil, listening(seed))
	eventually(t, func() bool { return count(t, bob.Agent, unread) == 1 })
}

func TestANodeRejoinsABootstrapPeerThatHasRestarted(t *testing.T) {
	front := testkit.NewProxy(t, "")
	seedID := testkit.Identity(t, "seed")
	home := t.TempDir()
	require.NoError(t, seedID.Save(home+"/keychain.json", ""))
	alice := join(t, nil, Config{Bootstrap: dialStrings(peerID(seedID.PublicKey()), []string{multiaddrOf(front.Addr)})})
	_, err := alice.node.Resolve(soon(t), seedID.UUAID())
	require.ErrorIs(t, err, ErrNoPeers)

	for range 2 {
		seed := joinFrom(t, home, nil, listening())
		front.Point("127.0.0.1:" + strings.Split(seed.node.Addresses()[0], "/")[4])
		eventually(t, func() bool {
			_ = alice.node.tend(t.Context())
			_, err := seed.node.Resolve(t.Context(), alice.Peer().UUAID)
			return err == nil
		})
		seed.leave(t)
	}
}

func multiaddrOf(hostPort string) string {
	addr := netip.MustParseAddrPort(hostPort)
	return "/ip4/" + addr.Addr().String() + "/tcp/" + strconv.Itoa(int(addr.Port()))
}

func TestTheZeroConfigNeitherListensNorDials(t *testing.T) {
	c := carriertest.New(t)
	alice, bob := join(t, c, Config{}), testkit.Identity(t, "bob")
	_, err := alice.Send(soon(t), bob.Peer(), mailbox.Text("hello"))
	require.NoError(t, err)
	require.Len(t, c.Held(bob.UUAID()), 1)

	h := alice.node.host
	require.Empty(t, h.Network().ListenAddresses())
	require.Empty(t, h.Peerstore().PeersWithAddrs())
	require.ElementsMatch(t, []any{"/ipfs/id/1.0.0", "/ipfs/id/push/1.0.0", mailProtocol}, func() (names []any) {
		for _, name := range h.Mux().Protocols() {
			names = append(names, string(name))
		}
		return names
	}())
	require.NoError(t, alice.node.Close())
	_, err = alice.node.Resolve(t.Context(), bob.UUAID())
	require.ErrorIs(t, err, errClosed)
}

func TestASendOnlyNodeLeavesTheRealOneAlone(t *testing.T) {
	bob := join(t, nil, listening())
	alice := join(t, nil, listening(bob))
	beside := joinFrom(t, alice.home, nil, Config{Bootstrap: bob.node.Addresses(), SendOnly: true})
	_, err := beside.Send(soon(t), bob.Peer(), mailbox.Text("hello"))
	require.NoError(t, err)
	profile, err := bob.node.Resolve(soon(t), alice.Peer().UUAID)
	require.NoError(t, err)
	require.Equal(t, alice.node.ownAddresses(), profile.Addresses)
	require.NotEqual(t, alice.node.host.ID(), beside.node.host.ID())
}

func TestAPublishedPrivateAddressIsDialedOnlyIfAllowed(t *testing.T) {
	probe, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Skip("127.0.0.2 is not a loopback address here; add it as an alias")
	}
	probe.Close()
	seed := join(t, nil, listening())
	client := Config{Bootstrap: seed.node.Addresses()}
	bob := join(t, nil, Config{Listen: []string{"/ip4/127.0.0.2/tcp/0"}, Bootstrap: client.Bootstrap})

	require.ErrorContains(t, join(t, nil, client).node.Connect(soon(t), bob.Peer()), "gater disallows")
	client.AllowNetworks = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	require.NoError(t, join(t, nil, client).node.Connect(soon(t), bob.Peer()))
}

// The policy is only asked here; nothing is dialed.
func TestDialPolicy(t *testing.T) {
	addrs, err := Config{Listen: []string{"/ip4/0.0.0.0/tcp/1"}, AllowNetworks: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}}.parseAddresses()
	require.NoError(t, err)
	for host, allowed := range map[string]bool{
		"/ip4/10.1.2.3": true, "/ip4/11.0.0.1": true, "/ip4/10.2.0.1": false, "/ip4/0.0.0.0": false,
		"/ip4/127.0.0.1": false, "/ip6/::1": false, "/ip6/::ffff:127.0.0.1": false, "/dns/example.org": false,
	} {
		require.Equal(t, allowed, addrs.dialable.InterceptAddrDial("", ma.StringCast(host+"/tcp/1")), host)
	}
}

func TestJoinNamesWhatIsWrongAndLeavesTheAgentUsable(t *testing.T) {
	bob := join(t, nil, listening())
	agent := open(t, t.TempDir(), nil)
	for want, config := range map[string]Config{
		`listen address "127.0.0.1:4001" is not of the form`: {Listen: []string{"127.0.0.1:4001"}},
		"is not of the form":             {Listen: []string{"/ip4/127.0.0.1/udp/0/quic-v1"}},
		"does not end in /p2p/<peer id>": {Bootstrap: bob.node.ownAddresses()},
		"address already in use":         {Listen: append(bob.node.ownAddresses(), loopback...)},
		"only sends":                     {Listen: loopback, SendOnly: true},
		"has to listen":                  {Announce: loopback},
	} {
		_, err := Join(t.Context(), agent, config)
		require.ErrorContains(t, err, want)
	}
	node, err := Join(t.Context(), agent, Config{Bootstrap: []string{" " + bob.node.Addresses()[0] + "\r\n"}})
	require.NoError(t, err)
	defer node.Close()
	profile, err := node.Resolve(soon(t), keychain.UUAID(" "+bob.Peer().String()+"\n"))
	require.NoError(t, err)
	require.Equal(t, bob.Peer(), profile.Peer)

	_, err = Join(t.Context(), agent, Config{})
	require.ErrorContains(t, err, "one transport")
}
