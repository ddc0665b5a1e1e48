package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/testkit"
)

func row(name, format string, args ...any) {
	fmt.Printf("  %-46s %s\n", name, fmt.Sprintf(format, args...))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func units(d time.Duration) float64 { return float64(d) / float64(testkit.Unit()) }

// repeat times count calls, one after another.
func repeat(count int, call func(i int)) []time.Duration {
	times := make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		call(i)
		times[i] = time.Since(start)
	}
	return times
}

func (b *bench) machine() {
	processor := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(must(os.ReadFile("/proc/cpuinfo"))); match != nil {
		processor = string(match[1])
	}
	file := must(os.Create(filepath.Join(b.dir, "fsync")))
	defer file.Close()
	syncs := repeat(200, func(int) {
		must(file.Write(make([]byte, 4096)))
		check(file.Sync())
	})
	fmt.Printf("%d cores of %s, %s\n", runtime.NumCPU(), processor, runtime.Version())
	fmt.Printf("fsync of a 4 KiB append: median %s, p99 %s\n", millis(median(syncs)), millis(quantile(syncs, 0.99)))
	fmt.Printf("unit, one crypto/ed25519 verification of 512 bytes: %.1f µs\n", testkit.Unit().Seconds()*1e6)
}
