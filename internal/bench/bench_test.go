package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestMain lets the test binary be the NATS server, as the command is.
func TestMain(m *testing.M) {
	if dir := os.Getenv(natsDirVariable); dir != "" {
		serveNATS(dir)
		return
	}
	m.Run()
}

// Each server has to take the whole load through each of its clients, or a rate
// would count sends that failed.
func TestBothServersAckEveryMessage(t *testing.T) {
	b := &bench{dir: t.TempDir()}
	messages := seal(200, senderCount, inboxCount, smallPayload)
	for name, c := range map[string]contender{
		"carrier":        {launch: b.carrier(), dial: dialCarrier},
		"carrier.Client": {launch: b.carrier(), dial: dialCarrierClient},
		"NATS":           {launch: natsServer(true), dial: dialNATS},
		"nats.go":        {launch: natsServer(true), dial: dialNATSClient},
	} {
		t.Run(name, func(t *testing.T) {
			s := startIn(b.newDir(), c.launch)
			defer s.kill()
			sent, _ := load(s, c.dial, messages, 8, time.Minute)
			require.Equal(t, len(messages), sent)

			// Both dedupe, which the raw clients report as a failure.
			if name == "carrier" || name == "NATS" {
				send, conn := c.dial(s)
				defer conn.Close()
				require.Error(t, send(&messages[0]))
			}
		})
	}
}
