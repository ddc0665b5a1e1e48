package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/mailbox"
)

const shutdownGrace = 10 * time.Second

// folder is a home, with the paths of what this command keeps in it.
type folder struct{ mailbox.Home }

func (f folder) path(name string) string { return filepath.Join(string(f.Home), "escrow", name) }

func (f folder) railFile() string  { return f.path("rail.json") }
func (f folder) journal() string   { return f.path("journal.jsonl") }
func (f folder) sellerDir() string { return f.path("seller") }
func (f folder) buyerDir() string  { return f.path("buyer") }

// folder returns the home, which has to exist.
func (a *app) folder() (folder, error) {
	home, err := a.home.Folder()
	if err != nil {
		return folder{}, err
	}
	return folder{home}, agentcmd.RequireHome(home)
}

// session is a home that this process has to itself.
type session struct {
	folder
	settings settings
	agent    *mailbox.Agent
	logger   *slog.Logger
	closers  []io.Closer
}

// inSession makes a command's RunE.
func (a *app) inSession(run func(*cobra.Command, *session, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		s := &session{logger: cli.Logger(cmd)}
		if s.folder, err = a.folder(); err != nil {
			return err
		}
		if s.settings, err = loadSettings(s.railFile()); err != nil {
			return err
		}
		// A mailbox gives its mail to one process, so a second would wait in silence.
		lock := flock.New(s.path("lock"))
		if locked, err := lock.TryLock(); err != nil {
			return err
		} else if !locked {
			return escrow.ErrJournalLocked.WithCause(fmt.Errorf("another pillar-escrow runs in %s", s.Home))
		}
		defer lock.Close()
		if s.agent, err = a.home.Open(mailbox.HomeConfig{Logger: s.logger}); err != nil {
			return err
		}
		return errors.Join(run(cmd, s, args), s.close())
	}
}

// closeLater closes c after the agent, whose handlers may use it.
func (s *session) closeLater(c io.Closer) { s.closers = append([]io.Closer{c}, s.closers...) }

func (s *session) close() error {
	err := s.agent.Close()
	for _, c := range s.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

// openRail returns the home's own account.
func (s *session) openRail(ctx context.Context) (escrow.Rail, error) {
	rail, closer, err := s.settings.open(ctx)
	if err == nil {
		s.closeLater(closer)
	}
	return rail, err
}

// online does work while the agent receives mail, and then lets the outbox drain.
func (s *session) online(ctx context.Context, work func(context.Context) error) error {
	if home, err := s.Settings(); err != nil {
		return err
	} else if len(home.Carriers) == 0 {
		return mailbox.ErrNoCarriers
	}
	group, ctx := errgroup.WithContext(ctx)
	// The agent outlasts a signal until the work has ended.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group.Go(func() error { return s.agent.Serve(serving, shutdownGrace) })
	group.Go(func() error {
		defer stop()
		return work(ctx)
	})
	return group.Wait()
}
