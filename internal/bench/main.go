// Command bench measures Pillar beside NATS JetStream and against its speed
// targets, and prints every figure as a ratio from this run. It needs Linux, and
// strace for the slow-disk row.
//
//	go run -C internal/bench . [-only wire,sends] [-time 3s] [-rounds 3]
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

// section is one group of rows.
type section struct {
	name string
	run  func(*bench)
}

var sections = []section{
	{"wire", (*bench).wire},
	{"blob", (*bench).blob},
	{"sends", (*bench).sends},
	{"clients", (*bench).clients},
	{"variants", (*bench).variants},
	{"million", (*bench).million},
	{"large", (*bench).large},
	{"slow-disk", (*bench).slowDisk},
	{"latency", (*bench).latency},
	{"idle", (*bench).idle},
	{"drain", (*bench).drain},
	{"agent", (*bench).agent},
	{"start-up", (*bench).startUp},
}

// bench is one run of the command.
type bench struct {
	// span is how long one timed load lasts, and rounds how often it is repeated.
	span   time.Duration
	rounds int
	dir    string

	sealed []message
}

func main() {
	if dir := os.Getenv(natsDirVariable); dir != "" {
		serveNATS(dir)
		return
	}
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	b := &bench{}
	only := flag.String("only", strings.Join(names, ","), "the `sections` to run")
	parent := flag.String("dir", os.TempDir(), "a `folder` on the disk to measure")
	flag.DurationVar(&b.span, "time", 3*time.Second, "the length of one timed load")
	flag.IntVar(&b.rounds, "rounds", 3, "how often the servers take turns; the median counts")
	flag.Parse()

	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no section %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	b.dir = must(os.MkdirTemp(*parent, "pillar-bench-"))
	defer os.RemoveAll(b.dir)
	b.run(chosen)
}

func (b *bench) run(chosen []string) {
	b.machine()
	for _, s := range sections {
		if slices.Contains(chosen, s.name) {
			fmt.Printf("\n%s\n", s.name)
			s.run(b)
		}
	}
}

// check ends the run at any error, since a figure with failures in it is no figure.
// It panics so that deferred calls stop the servers.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
