package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/blob/broker"
)

func TestPublicLimitsAreThoseThatUpstreamsClientsExpect(t *testing.T) {
	assert.Equal(t, broker.Limits{
		ObjectBytes: 50 << 20, DailyBytes: 250 << 20, DailyObjects: 20, MaxTTL: 7 * day,
		ReservationTTL: time.Hour, ChallengesPerMinute: 120, NetworkBytes: 250 << 20, NetworkObjects: 40,
		SelfCertifiedPercent: 50, SelfCertifiedTTL: 72 * time.Hour, SelfCertifiedRedeems: 20,
		// Upstream does not publish these.
		StoreBytes: 10 << 30, MinTTL: time.Minute, TicketTTL: 15 * time.Minute,
	}, broker.PublicLimits())
}
