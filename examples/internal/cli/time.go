package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/wiretime"
)

const day = 24 * time.Hour

// Duration is a flag value: one of Go's durations, or a number of days as in 14d.
// Use it as flags.Var((*cli.Duration)(&d), …).
type Duration time.Duration

// ParseDuration reads a [Duration]. It refuses a negative one.
func ParseDuration(text string) (time.Duration, error) {
	text, unit := strings.ToLower(strings.TrimSpace(text)), time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, unit = days+"h", 24
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration > math.MaxInt64/unit {
		return 0, errors.New("write a duration with its unit, such as 30s, 1h30m or 14d")
	}
	return duration * unit, nil
}

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	duration, err := ParseDuration(text)
	*d = Duration(duration)
	return err
}

// String implements pflag.Value.
func (d *Duration) String() string {
	if *d%Duration(day) != 0 {
		return time.Duration(*d).String()
	}
	if *d == 0 {
		return "0"
	}
	return strconv.Itoa(int(*d/Duration(day))) + "d"
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }

// WithTimeout bounds ctx by a --timeout, for which 0 means no limit.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// ParseTime reads a moment as a person types it: an RFC 3339 time, with a space for
// the T if they like, a year-first date for midnight UTC, or a [Duration] from now.
// A time without a zone and a day-first or month-first date are ambiguous.
func ParseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if duration, err := ParseDuration(text); err == nil {
		return time.Now().Add(duration), nil
	}
	if t, ok := wiretime.Parse(strings.Replace(strings.ReplaceAll(text, "/", "-"), " ", "T", 1)); ok {
		return t, nil
	}
	return time.Time{}, fmt.Errorf("%.60q is not a clear time; write 2030-01-31, 2030-01-31T12:00:00Z or, from now, 30d", text)
}
