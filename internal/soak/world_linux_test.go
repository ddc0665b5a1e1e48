package soak_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/soak"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// world has two carriers on SQLite, two replicas on PostgreSQL and four agents. The
// first of each kind is never killed, since a restart would hide its leaks.
type world struct {
	t                *testing.T
	random           *rand.Rand
	tally            soak.Tally
	database         *database
	sqlite, replicas []*carrierNode
	agents           []*agentNode
}

func newWorld(t *testing.T, random *rand.Rand, sendsPerSecond int) *world {
	w := &world{t: t, random: random, database: newDatabase(t)}
	program := testkit.Build(t, "pillar-carrier")
	for range 2 {
		w.sqlite = append(w.sqlite, newCarrier(t, program, "carrier.db"))
		w.replicas = append(w.replicas, newCarrier(t, program, w.database.url()))
	}

	// The last two have one carrier each, so that no other copy can cover up a loss.
	layout := []struct {
		carriers []*carrierNode
		peers    []int
	}{
		{[]*carrierNode{w.sqlite[0], w.sqlite[1], w.replicas[0]}, []int{1, 2, 3}},
		{[]*carrierNode{w.sqlite[0], w.sqlite[1], w.replicas[1]}, []int{0, 2, 3}},
		{[]*carrierNode{w.replicas[1]}, []int{0, 1}},
		{[]*carrierNode{w.sqlite[1]}, []int{0, 1}},
	}
	var peers []keychain.Peer
	for i := range layout {
		config := agentConfig{Home: t.TempDir(), Seed: random.Uint64(), Interval: time.Duration(len(layout)) * time.Second / time.Duration(sendsPerSecond)}
		setup, err := mailbox.Home(config.Home).SetUp(t.Context(), mailbox.SetupConfig{})
		require.NoError(t, err)
		id := setup.Identity
		peers = append(peers, id.Peer())
		w.agents = append(w.agents, &agentNode{t: t, name: fmt.Sprint("agent", i), config: config, tally: &w.tally})
	}
	for i, a := range w.agents {
		for _, c := range layout[i].carriers {
			a.config.Carriers = append(a.config.Carriers, "http://"+c.proxy.Addr)
		}
		for _, peer := range layout[i].peers {
			a.config.Peers = append(a.config.Peers, peers[peer])
		}
		t.Cleanup(func() {
			if a.kill(); t.Failed() {
				t.Logf("the log of %s ends:\n%s", a.name, a.log.Bytes()[max(a.log.Len()-4000, 0):])
			}
		})
		a.start()
	}
	return w
}

func (w *world) carriers() []*carrierNode {
	return []*carrierNode{w.sqlite[0], w.sqlite[1], w.replicas[0], w.replicas[1]}
}

func (w *world) order(order string) {
	for _, a := range w.agents {
		a.order(order)
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) anyProxy() *testkit.Proxy {
	return pick(w, w.database.proxy, w.sqlite[0].proxy, w.sqlite[1].proxy, w.replicas[0].proxy, w.replicas[1].proxy)
}

// cause causes a fault, and returns what mends it.
func (w *world) cause(fault soak.Fault) (mend func()) {
	switch fault {
	case soak.Cut:
		w.anyProxy().Cut()
	case soak.Silence:
		w.database.proxy.Silence()
	case soak.Delay:
		proxy := w.anyProxy()
		proxy.Delay(time.Duration(w.random.IntN(300)) * time.Millisecond)
		return func() { proxy.Delay(0) }
	case soak.FillCarrier:
		return fillDisk(w.t, pick(w, w.sqlite...).server.Process, w.random.Uint64N(256<<10))
	case soak.FillAgent:
		return fillDisk(w.t, pick(w, w.agents...).process, w.random.Uint64N(256<<10))
	case soak.CrashDatabase:
		w.database.crash()
		return w.database.start
	case soak.KillCarrier:
		c := pick(w, w.sqlite[1], w.replicas[1])
		c.kill()
		return c.start
	case soak.KillAgent:
		a := pick(w, w.agents[1:]...)
		a.kill()
		return func() {
			a.start()
			a.order("work")
		}
	}
	return func() {}
}

// survivors returns the vitals of the processes that are never killed.
func (w *world) survivors() map[string]vitals {
	return map[string]vitals{"agent": w.agents[0].vitals(), "sqlite": w.sqlite[0].vitals(), "replica": w.replicas[0].vitals()}
}
