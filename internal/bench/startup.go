package main

import (
	"os/exec"
	"path/filepath"
	"time"
)

// startUp times each command from its launch until it has printed its help, and the
// carrier until it listens on a new store.
func (b *bench) startUp() {
	const launches = 30
	for _, folder := range must(filepath.Glob(filepath.Join(root, "examples", "pillar*"))) {
		name := filepath.Base(folder)
		program := b.build(name)
		times := repeat(launches, func(int) { check(exec.Command(program, "--help").Run()) })
		row(name+" --help", "%s", millis(median(times)))
	}

	times := make([]time.Duration, launches)
	for i := range times {
		dir, start := b.newDir(), time.Now()
		s := startIn(dir, b.carrier())
		times[i] = time.Since(start)
		s.discard()
	}
	row("pillar-carrier, until it listens", "%s", millis(median(times)))
}
