package main

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progressBar shows one transfer at a time.
type progressBar struct {
	out     io.Writer
	visible bool

	mu  sync.Mutex
	id  string
	bar *progressbar.ProgressBar
}

func newProgressBar(out io.Writer, visible bool) *progressBar {
	return &progressBar{out: out, visible: visible}
}

func (p *progressBar) show(id string, done, total int64) {
	if !p.visible {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil || p.bar.IsFinished() {
		p.id, p.bar = id, progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.out), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(25), progressbar.OptionClearOnFinish())
	}
	if id == p.id {
		_ = p.bar.Set64(done) // A terminal that is gone must not fail the transfer.
	}
}

// clear takes the bar of a transfer that broke off from the screen.
func (p *progressBar) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear() // As in show.
		p.bar = nil
	}
}
