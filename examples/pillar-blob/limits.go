package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/examples/internal/cli"
)

// unit reads and shows one sort of limit.
type unit struct {
	parse  func(text string) (int64, error)
	format func(value int64) string
}

var (
	size  = unit{orUnlimited(parseSize), func(n int64) string { return humanize.IBytes(uint64(n)) }}
	span  = unit{parseSpan, func(n int64) string { return (*cli.Duration)(&n).String() }}
	count = unit{orUnlimited(parseCount), func(n int64) string { return strconv.FormatInt(n, 10) }}
)

type limit struct {
	flag  string
	value *int64
	unit  unit
	usage string
}

func limitsIn(l *broker.Limits) []limit {
	duration := func(d *time.Duration) *int64 { return (*int64)(d) }
	return []limit{
		{"object-bytes", &l.ObjectBytes, size, "`size` of the largest object"},
		{"store-bytes", &l.StoreBytes, size, "`size` of all objects on disk"},
		{"daily-bytes", &l.DailyBytes, size, "`size` that one identity may reserve in 24 hours"},
		{"daily-objects", &l.DailyObjects, count, "`number` of objects that one identity may reserve in 24 hours"},
		{"network-bytes", &l.NetworkBytes, size, "`size` that one network's self-certified senders may reserve in 24 hours"},
		{"network-objects", &l.NetworkObjects, count, "`number` of objects that they may reserve in 24 hours"},
		{"challenges-per-minute", &l.ChallengesPerMinute, count, "`number` of challenges for one network"},
		{"min-ttl", duration(&l.MinTTL), span, "shortest `duration` for which an object is kept"},
		{"max-ttl", duration(&l.MaxTTL), span, "longest `duration` for which an object is kept"},
		{"reservation-ttl", duration(&l.ReservationTTL), span, "`duration` from reserving to finalizing"},
		{"ticket-ttl", duration(&l.TicketTTL), span, "`duration` in which to begin a transfer, and again to complete it"},
		{"self-certified-percent", &l.SelfCertifiedPercent, count, "`percent` of the store that is open to self-certified senders"},
		{"self-certified-ttl", duration(&l.SelfCertifiedTTL), span, "longest `duration` for which one of their objects is kept"},
		{"self-certified-redeems", &l.SelfCertifiedRedeems, count, "`number` of times that one of their objects can be redeemed"},
	}
}

// limitFlags holds the limits that were given, and 0 for the rest.
type limitFlags struct{ given broker.Limits }

func addLimitFlags(flags *pflag.FlagSet) *limitFlags {
	f, public := &limitFlags{}, broker.PublicLimits()
	defaults := limitsIn(&public)
	for i, l := range limitsIn(&f.given) {
		flags.Func(l.flag, fmt.Sprintf("%s (default %s)", l.usage, l.unit.format(*defaults[i].value)), func(text string) (err error) {
			if *l.value, err = l.unit.parse(strings.TrimSpace(text)); err == nil && *l.value == 0 {
				return errors.New("a limit has to be more than 0")
			}
			return err
		})
	}
	return f
}

// over returns the preset with the given limits in place of its own.
func (f *limitFlags) over(preset broker.Limits) broker.Limits {
	given := limitsIn(&f.given)
	for i, l := range limitsIn(&preset) {
		*l.value = cmp.Or(*given[i].value, *l.value)
	}
	return preset
}

func orUnlimited(parse func(string) (int64, error)) func(string) (int64, error) {
	return func(text string) (int64, error) {
		if strings.EqualFold(text, "unlimited") {
			return broker.Unlimited, nil
		}
		return parse(text)
	}
}

func parseSize(text string) (int64, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 || strings.Contains(text, ",") { // It would read 1,5GiB as 15.
		return 0, errors.New("write a size such as 1048576, 250MiB or 1.5GB, or unlimited")
	}
	return int64(bytes), nil
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("write a whole number, or unlimited")
	}
	return int64(n), nil
}

func parseSpan(text string) (int64, error) {
	duration, err := cli.ParseDuration(text)
	return int64(duration), err
}
