package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

var errExists = &refusal.Error{Code: "file-exists", Fix: "Choose another --out, or replace the file with --force"}

type getter struct {
	*client
	out, from string
	force     bool
	wait      time.Duration
}

type savedFile struct {
	ID   string         `json:"id"`
	Seq  int64          `json:"seq"`
	From keychain.UUAID `json:"from"`
	// SenderProof is "self-certified" or "registry badge".
	SenderProof string `json:"senderProof"`
	Path        string `json:"path"`
	Size        int64  `json:"size"`
}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get [MAIL]",
		Short: "Save a file that was sent to you",
		Long: `Save a file that was sent to you, and mark it read.

MAIL is the id that its sender printed, or the number that pillar inbox shows.
Without it, get saves the oldest unread file.

The file appears whole, and only once its hash and its tag have been checked. get
also goes to a broker that is not one of yours, if that has a public HTTPS address;
its operator then learns your address.`,
		Example: `  pillar-blob get --from alice --out report.pdf --wait 1m
  pillar-blob get 12 --out - | tar xz`,
		Args: agentcmd.Args(0, 1),
	}
	g, flags := &getter{client: addClientFlags(cmd)}, cmd.Flags()
	flags.StringVarP(&g.out, "out", "o", ".", "the `path` to write, a folder in which to write blob-<number>, or - for stdout")
	flags.BoolVar(&g.force, "force", false, "replace a file that exists")
	flags.StringVar(&g.from, "from", "", "take only a file from this `peer`")
	flags.Var((*cli.Duration)(&g.wait), "wait", "how long to wait for a file that has not come yet")
	cmd.RunE = g.run
	return cmd
}

func (g *getter) run(cmd *cobra.Command, args []string) error {
	if g.out == "-" && (g.asJSON || isTerminal(cmd.OutOrStdout())) {
		return errors.New("--out - writes the sender's bytes to stdout, which must be no terminal and leaves no room for --json")
	}
	s := &search{say: g.say}
	if len(args) > 0 {
		// The id of a send that failed must not stand for anyone's file.
		if s.mail = strings.TrimSpace(args[0]); s.mail == "" {
			return errors.New("MAIL is empty; give an id or a number, or leave it out for the oldest unread file")
		}
	}
	if g.from != "" {
		home, err := g.home.Folder()
		if err != nil {
			return err
		}
		if s.from, err = agentcmd.UUAID(home, g.from); err != nil {
			return err
		}
	}
	return g.asAgent(func(ctx context.Context, agent *mailbox.Agent) error {
		s.agent = agent
		m, err := s.await(ctx, g.wait)
		if err != nil {
			return err
		}
		if err := g.save(ctx, m); err != nil {
			return err
		}
		return agent.Mailbox().MarkRead(context.WithoutCancel(ctx), m.Seq)
	})
}

func (g *getter) save(ctx context.Context, m *mailbox.Message) error {
	content, err := m.File(ctx)
	if err != nil {
		return err
	}
	saved := savedFile{ID: m.ID, Seq: m.Seq, From: m.From.UUAID, SenderProof: "registry badge", Path: g.out}
	if m.From.PublicKey.SelfCertifies(m.From.UUAID) {
		saved.SenderProof = "self-certified"
	}
	// A name would suggest that someone has vouched for the sender.
	sender := fmt.Sprintf("%s (%s)", saved.From, saved.SenderProof)

	if g.out == "-" {
		g.say("from %s", sender)
		_, err := io.Copy(g.cmd.OutOrStdout(), content)
		return err
	}
	if info, err := os.Stat(g.out); err == nil && info.IsDir() {
		saved.Path = filepath.Join(g.out, fmt.Sprint("blob-", m.Seq))
	}
	err = g.write(saved.Path, func(temp *os.File) (err error) {
		saved.Size, err = io.Copy(temp, content)
		return err
	})
	if err != nil {
		return err
	}
	return g.print(saved, fmt.Sprintf("%s: %d bytes from %s", saved.Path, saved.Size, sender))
}

func (g *getter) write(path string, fill func(temp *os.File) error) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		err = userfile.CreateWith(path, fill)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; use --out - and a redirection", path)
	case g.force:
		err = userfile.ReplaceWith(path, fill)
	default:
		err = fs.ErrExist
	}
	if errors.Is(err, fs.ErrExist) {
		return errExists.WithCause(fmt.Errorf("%s exists", path))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
