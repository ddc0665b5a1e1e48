package carrier

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/pillar-go/pillar/tier"
)

// Unlimited lifts a budget or a count in [Limits].
const Unlimited = -1

const (
	rateWindow   = time.Minute
	maxStaleness = 24 * time.Hour
)

// Limits is what a carrier allows. A field left at zero has its value from
// [PublicLimits]. Rates count over a sliding minute, in the memory of one server.
type Limits struct {
	// SendsPerSender is the budget of one key. A grant can raise it. Default 120.
	SendsPerSender int
	// SendsPerNetwork is the budget of one IPv4 address or IPv6 /64. Default 300.
	SendsPerNetwork int
	// PrioritySendsPerNetwork is a separate one for priority grants. Default 600.
	PrioritySendsPerNetwork int
	// RefusalsPerNetwork is how many unsound envelopes are told what is wrong with
	// them; further ones get rate-limited. Default 60.
	RefusalsPerNetwork int
	// MaxBodyBytes bounds an envelope. A grant can raise it, to 2 MiB at most.
	// Default 512 KiB.
	MaxBodyBytes int

	// Polls is how many long-polls may wait at once. Default 64.
	Polls int
	// ReservedPollPercent of them are kept for priority grants. Default 25;
	// negative keeps none.
	ReservedPollPercent int
	// MaxWait cuts a long-poll's wait. Default 30 s.
	MaxWait time.Duration

	// StoreBytes bounds the stored envelopes. Default 256 MiB.
	StoreBytes int64
	// ReservedStorePercent of that is kept for priority grants. Default 15;
	// negative keeps none.
	ReservedStorePercent int
	// SharePercent of StoreBytes is the most that one key, or one network, may
	// hold. Likewise of Polls, for one key that reads under delegations, as a push
	// relay does. Likewise of the memory for large transfers, for one network. Unless
	// it is negative, networks also get even parts of Polls once all are taken.
	// Default 25.
	SharePercent int
	// TTL is how long an envelope is kept, read or not. Default 14 days.
	TTL time.Duration

	// TransferTimeout is how long a client may take to upload an envelope, or to
	// download a page. Default 1 minute.
	TransferTimeout time.Duration
}

// PublicLimits suit a carrier that strangers use. They are upstream's numbers.
func PublicLimits() Limits { return Limits{}.withDefaults() }

// FleetLimits suit a carrier for one's own agents: no rate budgets, no reserves
// and no shares, 50,000 long-polls and a store of 64 GiB. Whoever can reach such
// a carrier can fill it, so keep it on a private network or set
// [ServerConfig.Admit].
func FleetLimits() Limits {
	return Limits{
		SendsPerSender:          Unlimited,
		SendsPerNetwork:         Unlimited,
		PrioritySendsPerNetwork: Unlimited,
		RefusalsPerNetwork:      Unlimited,
		Polls:                   50_000,
		ReservedPollPercent:     -1,
		StoreBytes:              64 << 30,
		ReservedStorePercent:    -1,
		SharePercent:            Unlimited,
	}.withDefaults()
}

func (l Limits) withDefaults() Limits {
	community := tier.Community.Budget()
	return Limits{
		SendsPerSender:          cmp.Or(l.SendsPerSender, community.EnvelopesPerMin),
		SendsPerNetwork:         cmp.Or(l.SendsPerNetwork, 300),
		PrioritySendsPerNetwork: cmp.Or(l.PrioritySendsPerNetwork, 600),
		RefusalsPerNetwork:      cmp.Or(l.RefusalsPerNetwork, 60),
		MaxBodyBytes:            cmp.Or(l.MaxBodyBytes, community.MaxBodyBytes),
		Polls:                   cmp.Or(l.Polls, 64),
		ReservedPollPercent:     cmp.Or(l.ReservedPollPercent, 25),
		MaxWait:                 cmp.Or(l.MaxWait, 30*time.Second),
		StoreBytes:              cmp.Or(l.StoreBytes, 256<<20),
		ReservedStorePercent:    cmp.Or(l.ReservedStorePercent, 15),
		SharePercent:            cmp.Or(l.SharePercent, 25),
		TTL:                     cmp.Or(l.TTL, 14*24*time.Hour),
		TransferTimeout:         cmp.Or(l.TransferTimeout, time.Minute),
	}
}

func (l Limits) validate() error {
	switch {
	case l.MaxBodyBytes < 0 || l.MaxBodyBytes > tier.MaxBodyBytes:
		return errors.New("carrier: Limits.MaxBodyBytes is at most 2 MiB, which is all that a client reads")
	case l.TTL < 0 || l.MaxWait < 0 || l.TransferTimeout < 0:
		return errors.New("carrier: the durations in Limits cannot be negative")
	case max(l.ReservedPollPercent, l.ReservedStorePercent, l.SharePercent) > 100:
		return errors.New("carrier: a percentage in Limits is over 100")
	}
	return nil
}

func (l Limits) polls(priority bool) int64 {
	return unreserved(int64(l.Polls), l.ReservedPollPercent, priority)
}

func (l Limits) sharesPolls() bool { return l.Polls > 0 && l.SharePercent > 0 }

func (l Limits) pollsPerDelegate() int64 {
	if !l.sharesPolls() {
		return math.MaxInt64
	}
	return max(percent(int64(l.Polls), l.SharePercent), 1)
}

func (l Limits) quota(priority bool) Quota {
	quota := Quota{TotalBytes: unreserved(l.StoreBytes, l.ReservedStorePercent, priority)}
	if l.StoreBytes > 0 && l.SharePercent > 0 {
		quota.ShareBytes = percent(l.StoreBytes, l.SharePercent)
	}
	return quota
}

func unreserved(total int64, reservedPercent int, priority bool) int64 {
	switch {
	case total < 0:
		return math.MaxInt64
	case priority || reservedPercent < 0:
		return total
	}
	return total - percent(total, reservedPercent)
}

func percent(total int64, share int) int64 { return int64(float64(total) * float64(share) / 100) }
