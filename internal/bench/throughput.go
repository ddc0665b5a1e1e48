package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/wiretime"
)

// contender is a server under a load.
type contender struct {
	name     string
	launch   launcher
	dial     dialer
	messages []message
	// prepare fills the data folder before the server starts. Optional.
	prepare func(dir string)
	// beside runs during the load, until ctx ends. It is given the time to get
	// going. Optional.
	beside func(ctx context.Context, s *server)
}

func (b *bench) ours(name string, flags ...string) contender {
	return contender{name: name, launch: b.carrier(flags...), dial: dialCarrier, messages: b.standard()}
}

func (b *bench) peer() contender {
	return contender{name: "NATS, fsync before each ack", launch: natsServer(true), dial: dialNATS, messages: b.standard()}
}

// compare lets the contenders take turns, and prints each one's median rate with
// its median ratio to the first. It returns those ratios.
func (b *bench) compare(connections int, contenders ...contender) []float64 {
	rates, ratios := make([][]float64, len(contenders)), make([][]float64, len(contenders))
	costs := make([][]time.Duration, len(contenders))
	for round := range b.rounds {
		for i, c := range contenders {
			rate, cost := b.turn(c, connections)
			rates[i], costs[i] = append(rates[i], rate), append(costs[i], cost)
			ratios[i] = append(ratios[i], rate/rates[0][round])
		}
	}
	medians := make([]float64, len(contenders))
	for i, c := range contenders {
		medians[i] = median(ratios[i])
		row(c.name, "%7.0f sends/s  %5.2f× (%.2f to %.2f)  server CPU %.2f units each",
			median(rates[i]), medians[i], slices.Min(ratios[i]), slices.Max(ratios[i]), units(median(costs[i])))
	}
	return medians
}

func (b *bench) turn(c contender, connections int) (rate float64, cpuEach time.Duration) {
	dir := b.newDir()
	if c.prepare != nil {
		c.prepare(dir)
		syscall.Sync()
	}
	s := startIn(dir, c.launch)
	defer s.discard()
	if c.beside != nil {
		ctx, stop := context.WithCancel(context.Background())
		var beside sync.WaitGroup
		beside.Go(func() { c.beside(ctx, s) })
		defer beside.Wait()
		defer stop()
		time.Sleep(b.span / 3)
	}

	before := s.cpu()
	sent, took := load(s, c.dial, c.messages, connections, b.span)
	return float64(sent) / took.Seconds(), (s.cpu() - before) / time.Duration(sent)
}

func (b *bench) sends() {
	unsynced := b.peer()
	unsynced.name, unsynced.launch = "NATS by default, which acks before fsync", natsServer(false)
	ratios := b.compare(connections, b.peer(), b.ours("pillar-carrier, verified and fsynced"), unsynced)
	row("target: 2× NATS with fsync", "%s", verdict(ratios[1] >= 2))
}

// clients is the same load through each side's own Go client, whose cost then
// comes out of the same processors.
func (b *bench) clients() {
	peer, ours := b.peer(), b.ours("pillar-carrier through carrier.Client")
	peer.name, peer.dial, ours.dial = "NATS with fsync, through nats.go", dialNATSClient, dialCarrierClient
	b.compare(connections, peer, ours)
}

func (b *bench) variants() {
	polled := b.ours("while 1,000 pollers read it all")
	polled.beside = pollAll
	unseen := b.ours("every sender's key new")
	unseen.messages = seal(len(b.standard())/2, len(b.standard())/2, inboxCount, smallPayload)
	expiring := b.ours("with mail expiring as fast as it comes", "--ttl", (b.span / 6).String())
	b.compare(connections, b.ours("the standard load on an empty store"), polled, unseen, expiring)
}

func (b *bench) million() {
	template := b.newDir()
	defer os.RemoveAll(template)
	fill(storePath(template), 1_000_000, b.standard())
	full := b.ours("on a store of a million rows")
	full.prepare = func(dir string) { check(os.CopyFS(dir, os.DirFS(template))) }

	ratios := b.compare(connections, b.ours("the standard load on an empty store"), full)
	row("target: 80% on a million rows", "%s", verdict(ratios[1] >= 0.8))
}

func pollAll(ctx context.Context, s *server) {
	var pollers sync.WaitGroup
	for _, id := range identities("inbox", inboxCount) {
		pollers.Go(func() {
			client := newClient(s, id)
			defer client.Close()
			_ = client.Poll(ctx, carrier.PollConfig{ // It ends with ctx.
				Handle: func(context.Context, *carrier.Page) error { return nil },
				Report: func(_ string, err error) { check(err) },
			})
		})
	}
	pollers.Wait()
}

// fill stores rows like those of the standard load, with the ids of the past day.
// Nothing reads them, so they need not be sealed one by one.
func fill(path string, rows int, like []message) {
	store := must(sqlitestore.Open(path))
	defer func() { check(store.Close()) }()
	const writers = 1000
	begin, step := time.Now().Add(-24*time.Hour), 23*time.Hour/time.Duration(rows)
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			for i := writer; i < rows; i += writers {
				m := like[rand.N(len(like))]
				must(store.Append(context.Background(), carrier.Record{
					Sender: m.envelope.Sender(), Recipient: m.envelope.Recipient(), Envelope: m.body,
					ID: wiretime.NewID("env", begin.Add(time.Duration(i)*step), 8),
				}, carrier.Quota{TotalBytes: math.MaxInt64}))
			}
		})
	}
	all.Wait()
}

func (b *bench) large() {
	peer, ours := b.peer(), b.ours("pillar-carrier, 200 KiB payloads")
	peer.messages = seal(int(b.span.Seconds()*1000), senderCount, inboxCount, largePayload)
	ours.messages = peer.messages
	b.compare(connections/8, peer, ours)
}

func (b *bench) slowDisk() {
	if _, err := exec.LookPath("strace"); err != nil {
		row("not measured", "install strace, which adds the delay")
		return
	}
	const delay = 5 * time.Millisecond
	peer, ours := b.peer(), b.ours(fmt.Sprintf("pillar-carrier, %v added to each fsync", delay))
	peer.name = "NATS with fsync, on the same slow disk"
	peer.launch, ours.launch = slowed(peer.launch, delay), slowed(ours.launch, delay)
	b.compare(connections, b.ours("pillar-carrier on this disk"), ours, peer)
}
