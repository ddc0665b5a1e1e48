package main

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pillar-go/pillar/carrier"
)

func (b *bench) latency() {
	messages := seal(3000, senderCount, 1, smallPayload)
	lone := func(launch launcher, dial dialer) []time.Duration {
		s := startIn(b.newDir(), launch)
		defer s.discard()
		send, conn := dial(s)
		defer conn.Close()
		return repeat(len(messages), func(i int) { check(send(&messages[i])) })
	}
	peer, ours := lone(natsServer(true), dialNATSClient), lone(b.carrier(), dialCarrierClient)
	row("a lone sender, NATS with fsync", "median %s, p99 %s", millis(median(peer)), millis(quantile(peer, 0.99)))
	row("a lone sender, pillar-carrier", "median %s, p99 %s: %.2f× the peer's median",
		millis(median(ours)), millis(quantile(ours, 0.99)), float64(median(ours))/float64(median(peer)))

	wakes := b.wakes(messages)
	p99 := quantile(wakes, 0.99)
	row("from Deliver to a waiting Poll's handler", "median %s, p99 %s; target 3 ms: %s",
		millis(median(wakes)), millis(p99), verdict(p99 <= 3*time.Millisecond))
}

func (b *bench) wakes(messages []message) []time.Duration {
	s := startIn(b.newDir(), b.carrier())
	defer s.discard()
	client := newClient(s, identity("inbox", 0))
	defer client.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	arrived := make(chan time.Time, 1)
	go func() {
		_ = client.Poll(ctx, carrier.PollConfig{Handle: func(context.Context, *carrier.Page) error { // It ends with ctx.
			arrived <- time.Now()
			return nil
		}})
	}()
	times := make([]time.Duration, len(messages))
	for i, m := range messages {
		time.Sleep(time.Millisecond) // Let the next poll reach the carrier and wait.
		start := time.Now()
		must(client.Deliver(ctx, m.envelope))
		times[i] = (<-arrived).Sub(start)
	}
	return times
}

// idle holds long-polls open, weighs the server, and then wakes every one of them
// to show that they were all still waiting.
func (b *bench) idle() {
	const count = 10_000
	s := startIn(b.newDir(), b.carrier())
	defer s.discard()
	ids, before := identities("inbox", count), s.resident()

	var woken atomic.Int64
	var polls sync.WaitGroup
	for i, id := range ids {
		polls.Go(func() {
			client := newClient(s, id)
			defer client.Close()
			page := must(client.Fetch(context.Background(), s.url(), carrier.Query{Wait: 30 * time.Second}))
			woken.Add(int64(len(page.Mail)))
		})
		if i%100 == 99 {
			time.Sleep(30 * time.Millisecond) // Stay within the listener's backlog.
		}
	}
	time.Sleep(b.span)
	each := float64(s.resident()-before) / float64(count) / 1024

	messages := make([]message, count)
	for i, id := range ids {
		messages[i] = sealOne(ids[0], id, nil)
	}
	load(s, dialCarrier, messages, connections, math.MaxInt64)
	polls.Wait()
	row("idle long-polls", "%d held and woken, %.1f KiB of resident memory each; target 20: %s",
		woken.Load(), each, verdict(each <= 20 && int(woken.Load()) == count))
}

func (b *bench) drain() {
	for _, size := range []struct {
		name           string
		count, payload int
	}{{"256 B", 50_000, smallPayload}, {"200 KiB", 1000, largePayload}} {
		s := startIn(b.newDir(), b.carrier())
		sent, _ := load(s, dialCarrier, seal(size.count, senderCount, 1, size.payload), 32, math.MaxInt64)
		client, read := newClient(s, identity("inbox", 0)), 0
		took := repeat(1, func(int) {
			check(client.Drain(context.Background(), carrier.PollConfig{Handle: func(_ context.Context, page *carrier.Page) error {
				for _, mail := range page.Mail {
					check(mail.Err)
					read++
				}
				return nil
			}}))
		})[0]
		check(client.Close())
		s.discard()
		row("Client.Drain, "+size.name+" payloads", "%d of %d verified, %.0f a second, %.2f units each",
			read, sent, float64(read)/took.Seconds(), units(took/time.Duration(read)))
	}
}
