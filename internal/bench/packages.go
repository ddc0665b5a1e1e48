package main

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/perf/benchfmt"
)

// target is a figure that one of the main module's own benchmarks reports.
type target struct {
	name      string
	benchmark string
	metric    string
	// limit is the most that the figure should be, and upstream what the Node package
	// is stated to take. Either is 0 if there is none.
	limit, upstream float64
}

const unitsEach = "units/op"

var processorSuffix = regexp.MustCompile(`-\d+$`)

// figures holds each metric of each benchmark, once per round.
type figures map[string]map[string][]float64

func (f figures) median(benchmark, metric string) float64 {
	values := f[benchmark][metric]
	if len(values) == 0 {
		panic(fmt.Sprintf("no benchmark %s reported %s", benchmark, metric))
	}
	return median(values)
}

// goBench runs the benchmarks of a package in the main module.
func goBench(pkg, pattern, benchtime string, rounds int) figures {
	output := goCommand("test", "./"+pkg, "-run", "^$", "-bench", pattern, "-benchtime", benchtime, "-count", fmt.Sprint(rounds))
	found := figures{}
	for reader := benchfmt.NewReader(strings.NewReader(output), pkg); reader.Scan(); {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		name := processorSuffix.ReplaceAllString(result.Name.String(), "")
		if found[name] == nil {
			found[name] = map[string][]float64{}
		}
		for _, value := range result.Values {
			found[name][value.Unit] = append(found[name][value.Unit], value.Value)
		}
	}
	return found
}

func (f figures) print(targets ...target) {
	for _, t := range targets {
		value := f.median(t.benchmark, t.metric)
		text := fmt.Sprintf("%8.2f %s", value, strings.TrimSuffix(t.metric, "/op"))
		if t.limit != 0 {
			text += fmt.Sprintf("; target %g: %s", t.limit, verdict(value <= t.limit))
		}
		if t.upstream != 0 {
			text += fmt.Sprintf("; upstream's stated %g is %.1f× that", t.upstream, t.upstream/value)
		}
		row(t.name, "%s", text)
	}
}

func (b *bench) wire() {
	goBench("envelope", "^Benchmark(Seal|Open|Decrypt)$", (b.span/3).String(), b.rounds).print(
		target{"seal 256 B", "Seal/256B", unitsEach, 2.3, 47},
		target{"open 256 B", "Open/256B", unitsEach, 1.25, 2.8},
		target{"decrypt 256 B", "Decrypt/256B", unitsEach, 1.3, 36},
		target{"seal 200 KiB", "Seal/200KiB", unitsEach, 55, 133},
		target{"open 200 KiB", "Open/200KiB", unitsEach, 30, 105},
		target{"decrypt 200 KiB", "Decrypt/200KiB", unitsEach, 12, 48},
		target{"open, unseen sender", "Open/unseen", unitsEach, 2.3, 25},
		target{"open, delegated", "Open/delegated", unitsEach, 2.6, 5.8},
	)
}

func (b *bench) blob() {
	goBench("blob", "10MiB$", (b.span/3).String(), b.rounds).print(
		target{"blob 10 MiB, encrypt and hash", "EncryptAndHash10MiB", unitsEach, 220, 247},
		target{"blob 10 MiB, check and decrypt", "CheckAndDecrypt10MiB", unitsEach, 220, 728},
	)
	goBench("examples/pillar-blob", ".", "1x", 1).print(
		target{"a 50 MiB file, the sender's peak", "Transfer50MiB", "sender-MiB", 120, 0},
		target{"a 50 MiB file, the receiver's peak", "Transfer50MiB", "receiver-MiB", 120, 0},
		target{"20 such uploads at once, the broker's peak", "TwentyUploadsAtOnce", "broker-MiB", 64, 0},
	)
}

func (b *bench) agent() {
	goBench("mailbox", "^BenchmarkAsk$", "300x", b.rounds).print(
		target{"ask and reply", "Ask/bytes=256/run=true", "median-ms", 10, 0},
		target{"ask and reply, the asker not in Run", "Ask/bytes=256/run=false", "median-ms", 10, 0},
		target{"ask and reply, 200 KiB each way", "Ask/bytes=204800/run=true", "median-ms", 0, 0},
	)
	goBench("mailbox", "^BenchmarkDrain$", "100000x", 1).print(
		target{"a backlog of 100,000 from one sender", "Drain/senders=1", "cpu-units/op", 6, 0},
		target{"", "Drain/senders=1", "peak-heap-MiB", 0, 0},
		target{"a backlog of 100,000 from 100 senders", "Drain/senders=100", "cpu-units/op", 6, 0},
		target{"", "Drain/senders=100", "peak-heap-MiB", 0, 0},
	)
	inbox := goBench("mailbox", "^BenchmarkInbox$", "200x", 1)
	small, large := inbox.median("Inbox/entries=100", "sec/op"), inbox.median("Inbox/entries=1000000", "sec/op")
	row("open a home, fetch and list the unread", "%.2f ms with 100 entries, %.2f× that with a million", small*1000, large/small)
}
