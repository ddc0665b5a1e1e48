package main

import (
	"github.com/pillar-go/pillar/examples/internal/metrics"
	"github.com/pillar-go/pillar/mailbox"
)

// Stats is [mailbox.Stats] in numbers alone, for Prometheus.
type Stats struct {
	// MailboxUp is 1 if the mailbox could be read. If not, the rest is 0.
	MailboxUp int
	// CarriersDown counts the carriers whose latest read or send has failed.
	Carriers, CarriersDown int

	Unread, Backlog, DeadLetters, Outbox, Refused, Quarantined int
	BacklogAgeSeconds, OutboxAgeSeconds                        float64
	Dropped                                                    int64
}

func export(registry *metrics.Registry, agent *mailbox.Agent) {
	metrics.Export(registry, "responder", func() Stats { return statsOf(agent) },
		"MailboxUp", "Carriers", "CarriersDown", "Unread", "Backlog", "DeadLetters", "Outbox", "Refused", "Quarantined",
		"BacklogAgeSeconds", "OutboxAgeSeconds")
}

func statsOf(agent *mailbox.Agent) Stats {
	s, err := agent.Stats()
	if err != nil {
		return Stats{}
	}
	stats := Stats{
		MailboxUp: 1, Carriers: len(s.Carriers), Unread: s.Unread, Backlog: s.Backlog, DeadLetters: s.DeadLetters,
		Outbox: s.Outbox, Refused: s.Refused, Quarantined: s.Quarantined, Dropped: s.Dropped,
		BacklogAgeSeconds: s.BacklogAge.Seconds(), OutboxAgeSeconds: s.OutboxAge.Seconds(),
	}
	for _, carrier := range s.Carriers {
		if carrier.ReadError != "" || carrier.SendError != "" {
			stats.CarriersDown++
		}
	}
	return stats
}
