package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
)

// Unlimited lifts a quota or a count in [Limits].
const Unlimited = -1

const (
	day = 24 * time.Hour

	challengeTTL = 2 * time.Minute
	// ticketUses lets a download resume, but not one redeem serve a crowd.
	ticketUses    = 8
	sweepInterval = time.Minute
)

// Limits is what a broker allows. A field left at zero has its value from
// [PublicLimits]. A day is any 24 hours, a reservation counts towards it whether
// or not it is finished, and a network is an IPv4 address or an IPv6 /64.
type Limits struct {
	// ObjectBytes bounds one object. Default 50 MiB, which is also the most.
	ObjectBytes int64
	// StoreBytes bounds the objects on disk, uploads in progress included.
	// Default 10 GiB.
	StoreBytes int64
	// DailyBytes and DailyObjects are the quota of one identity. Default 250 MiB
	// and 20.
	DailyBytes, DailyObjects int64
	// MinTTL and MaxTTL bound how long an object is kept. Default 1 minute and
	// 7 days.
	MinTTL, MaxTTL time.Duration
	// ReservationTTL is the time from reserving to finalizing. Default 1 hour.
	ReservationTTL time.Duration
	// TicketTTL is the time to begin an upload or a download, and again the time to
	// complete it. Default 15 minutes.
	TicketTTL time.Duration
	// ChallengesPerMinute is the budget of one network. It is counted in memory.
	// Default 120.
	ChallengesPerMinute int64

	// NetworkBytes and NetworkObjects are the daily quota that the self-certified
	// senders of one network share. Default 250 MiB and 40.
	NetworkBytes, NetworkObjects int64
	// SelfCertifiedPercent of StoreBytes is open to self-certified senders.
	// Default 50.
	SelfCertifiedPercent int64
	// SelfCertifiedTTL is their MaxTTL. Default 72 hours.
	SelfCertifiedTTL time.Duration
	// SelfCertifiedRedeems is how often one of their objects can be redeemed.
	// Default 20.
	SelfCertifiedRedeems int64
}

// PublicLimits suit a broker that strangers use.
func PublicLimits() Limits { return Limits{}.withDefaults() }

// FleetLimits suit a broker for one's own agents: no quotas, and a store of 64 GiB.
// Whoever can reach such a broker can fill it, so keep it on a private network or
// set [ServerConfig.BadgesOnly].
func FleetLimits() Limits {
	return Limits{
		StoreBytes: 64 << 30,
		DailyBytes: Unlimited, DailyObjects: Unlimited,
		NetworkBytes: Unlimited, NetworkObjects: Unlimited,
		ChallengesPerMinute:  Unlimited,
		SelfCertifiedPercent: 100,
		SelfCertifiedTTL:     7 * day,
		SelfCertifiedRedeems: Unlimited,
	}.withDefaults()
}

func (l Limits) withDefaults() Limits {
	return Limits{
		ObjectBytes:          cmp.Or(l.ObjectBytes, protocol.MaxObjectBytes),
		StoreBytes:           cmp.Or(l.StoreBytes, 10<<30),
		DailyBytes:           cmp.Or(l.DailyBytes, 250<<20),
		DailyObjects:         cmp.Or(l.DailyObjects, 20),
		MinTTL:               cmp.Or(l.MinTTL, time.Minute),
		MaxTTL:               cmp.Or(l.MaxTTL, 7*day),
		ReservationTTL:       cmp.Or(l.ReservationTTL, time.Hour),
		TicketTTL:            cmp.Or(l.TicketTTL, 15*time.Minute),
		ChallengesPerMinute:  cmp.Or(l.ChallengesPerMinute, 120),
		NetworkBytes:         cmp.Or(l.NetworkBytes, 250<<20),
		NetworkObjects:       cmp.Or(l.NetworkObjects, 40),
		SelfCertifiedPercent: cmp.Or(l.SelfCertifiedPercent, 50),
		SelfCertifiedTTL:     cmp.Or(l.SelfCertifiedTTL, 3*day),
		SelfCertifiedRedeems: cmp.Or(l.SelfCertifiedRedeems, 20),
	}
}

func (l Limits) validate() error {
	switch {
	case l.ObjectBytes < 0 || l.ObjectBytes > protocol.MaxObjectBytes:
		return errors.New("the limit on an object is 50 MiB at most, which is all that a recipient accepts")
	case min(l.MinTTL, l.MaxTTL, l.ReservationTTL, l.TicketTTL, l.SelfCertifiedTTL) < 0:
		return errors.New("a duration among the limits is negative")
	case l.MinTTL > min(l.MaxTTL, l.SelfCertifiedTTL):
		return errors.New("the shortest TTL is longer than a longest one")
	case l.SelfCertifiedPercent > 100:
		return errors.New("the self-certified share of the store is over 100 percent")
	}
	return nil
}

// poolBytes is the part of the store that self-certified senders may fill.
func (l Limits) poolBytes() int64 {
	if l.StoreBytes < 0 || l.SelfCertifiedPercent < 0 {
		return Unlimited
	}
	return int64(float64(l.StoreBytes) * float64(l.SelfCertifiedPercent) / 100)
}

func exceeds(amount, limit int64) bool { return limit >= 0 && amount > limit }
