package soak_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pillar-go/pillar/internal/soak"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// agentVariable holds an agentConfig, and makes the test binary an agent. It takes
// the lines "work" and "rest" on stdin, stops when that ends, and reports on stdout,
// which neither a kill nor a full disk can spoil.
const agentVariable = "PILLAR_SOAK_AGENT"

// maxPending bounds the calls that one agent has waiting.
const maxPending = 500

type agentConfig struct {
	Process, Home string
	Carriers      []string
	Peers         []keychain.Peer
	Seed          uint64
	Interval      time.Duration
}

// report is one line of an agent's output. One field is set.
type report struct {
	Event   *soak.Event `json:",omitempty"`
	Pulse   *pulse      `json:",omitempty"`
	Problem string      `json:",omitempty"`
}

type pulse struct {
	Idle       bool
	Goroutines int
	HeapGoal   uint64
}

// note is the payload of messages, requests and replies alike.
type note struct {
	Name    string `json:"name"`
	Padding string `json:"padding,omitempty"`
}

func TestMain(m *testing.M) {
	text := os.Getenv(agentVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var w worker
	err := json.Unmarshal([]byte(text), &w.agentConfig)
	if err == nil {
		err = w.run()
	}
	if err != nil {
		w.say(report{Problem: err.Error()})
		os.Exit(1)
	}
}

type worker struct {
	agentConfig
	agent   *mailbox.Agent
	pending atomic.Int64
}

func (w *worker) say(r report) {
	if json.NewEncoder(os.Stdout).Encode(r) != nil {
		os.Exit(1)
	}
}

func (w *worker) saw(what soak.What, message string) {
	w.say(report{Event: &soak.Event{What: what, Message: message, Process: w.Process}})
}

func (w *worker) run() (err error) {
	w.agent, err = mailbox.OpenHome(w.Home, mailbox.HomeConfig{
		Carriers: w.Carriers, MustExist: true, Logger: slog.Default(),
		Options: mailbox.Options{RetryDelay: 100 * time.Millisecond, MaxAttempts: 20},
	})
	if err != nil {
		return err
	}
	w.agent.Handle(mailbox.KindMessage, w.handle)
	w.agent.Handle(mailbox.KindRequest, w.handle)
	ran := make(chan error, 1)
	go func() { ran <- w.agent.Run(context.Background()) }()

	orders := make(chan string)
	go func() {
		defer close(orders)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- lines.Text()
		}
	}()
	random := rand.New(rand.NewPCG(w.Seed, 0))
	sends, pulses := time.Tick(w.Interval), time.Tick(200*time.Millisecond)
	for working, count := false, 0; ; {
		select {
		case err := <-ran:
			return fmt.Errorf("the agent stopped by itself: %w", err)
		case order, open := <-orders:
			if working = order == "work"; !open {
				return w.agent.Shutdown(context.Background())
			}
		case <-pulses:
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			w.say(report{Pulse: &pulse{!working && w.pending.Load() == 0, runtime.NumGoroutine(), memory.NextGC}})
		case <-sends:
			if working && w.pending.Load() < maxPending {
				count++
				w.pending.Add(1)
				// Most are small, and one in a hundred spans many packets and pages.
				padding := random.IntN(500) + random.IntN(100)/99*50_000
				go w.send(w.Peers[random.IntN(len(w.Peers))], count%3, note{fmt.Sprint(w.Process, "#", count), strings.Repeat("x", padding)})
			}
		}
	}
}

// send uses one of the three ways to write to a peer.
func (w *worker) send(to keychain.Peer, way int, n note) {
	defer w.pending.Add(-1)
	ctx := context.Background()
	var reply *mailbox.Message
	var id string
	var err error
	switch way {
	case 0:
		reply, err = w.agent.Ask(ctx, to, n)
	case 1:
		id, err = w.agent.Request(ctx, to, n)
	default:
		_, err = w.agent.Send(ctx, to, n)
	}
	if err != nil && !errors.Is(err, mailbox.ErrQueued) {
		w.refused(n, err)
		return
	}
	w.saw(soak.Accepted, n.Name)
	if id != "" {
		if reply, err = w.agent.Await(ctx, id); err != nil {
			w.refused(n, err)
			return
		}
	}
	var answer note
	if reply != nil && (reply.Decode(&answer) != nil || answer.Name != n.Name) {
		w.say(report{Problem: fmt.Sprintf("%s got the reply %s", n.Name, reply.Payload)})
	}
}

// refused allows a call to fail for the agent's own full disk, and for nothing else.
func (w *worker) refused(n note, err error) {
	if !strings.Contains(err.Error(), "disk") {
		w.say(report{Problem: fmt.Sprintf("%s: %v", n.Name, err)})
	}
}

func (w *worker) handle(ctx context.Context, m *mailbox.Message) error {
	var n note
	if err := m.Decode(&n); err != nil {
		return mailbox.Permanent(err)
	}
	w.saw(soak.Began, n.Name)
	time.Sleep(time.Duration(len(n.Padding)%30) * time.Millisecond) // So that kills find handlers at work.
	if !m.IsRequest() {
		w.saw(soak.Finished, n.Name)
		return nil
	}
	if err := m.Reply(ctx, note{Name: n.Name}); err != nil {
		w.saw(soak.Failed, n.Name)
		return err
	}
	w.saw(soak.Replied, n.Name)
	return nil
}
