package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

const pollInterval = 2 * time.Second

var errNoFile = &refusal.Error{Code: "no-file", Fix: "No such file is waiting; wait for it with --wait, or name one that is marked read by its number or id"}

// search finds the file that get is to save.
type search struct {
	agent *mailbox.Agent
	say   func(format string, args ...any)
	// mail is an id or a number, or "" for the oldest unread file.
	mail string
	from keychain.UUAID

	// passed has the entries that are not worth another try, and lost why the last
	// of them gave no file.
	passed map[int64]bool
	lost   error
}

// await looks for the file until it is there, or known to be lost, or time is up.
func (s *search) await(ctx context.Context, wait time.Duration) (*mailbox.Message, error) {
	s.passed = map[int64]bool{}
	if s.mail == "" {
		old, err := s.list(ctx, mailbox.Query{State: mailbox.Quarantined})
		if err != nil {
			return nil, err
		}
		for _, entry := range old {
			s.passed[entry.Seq] = true
		}
	}
	for deadline := time.Now().Add(wait); ; {
		m, err := s.find(ctx)
		// Without MAIL, one sender's bad file must not end the wait for another's.
		mayCome := errors.Is(err, errNoFile) || refusal.Temporary(err) || s.mail == "" && errors.Is(err, s.lost)
		if err == nil || !mayCome || time.Now().After(deadline) {
			return m, err
		}
		if err := retry.Sleep(ctx, min(pollInterval, time.Until(deadline))); err != nil {
			return nil, err
		}
	}
}

// find reads the carriers, and returns the first candidate that yields a file.
func (s *search) find(ctx context.Context) (*mailbox.Message, error) {
	_, outage := s.agent.Fetch(ctx) // A file that is stored already needs no carrier.
	candidates, err := s.candidates(ctx)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, entry := range candidates {
		if s.passed[entry.Seq] {
			continue
		}
		m, err := s.open(ctx, entry)
		if err == nil {
			for _, failure := range failures {
				s.say("passed over %v", failure)
			}
			return m, nil
		}
		if errors.Is(err, errNoFile) {
			continue
		}
		err = fmt.Errorf("mail %d from %s: %w", entry.Seq, entry.Peer, err)
		if failures = append(failures, err); !blob.Temporary(err) {
			s.passed[entry.Seq], s.lost = true, err
		}
	}
	slices.Reverse(failures) // The latest mail is most likely the one that is wanted.
	return nil, cmp.Or(append(failures, s.lost, outage, errNoFile)...)
}

// candidates lists the entries that may be the file, or say what became of it.
func (s *search) candidates(ctx context.Context) ([]mailbox.Entry, error) {
	unfetched := mailbox.Query{State: mailbox.Unfetched}
	if s.mail == "" {
		return s.list(ctx, mailbox.Query{Unread: true}, unfetched, mailbox.Query{State: mailbox.Quarantined})
	}
	// One file may have several entries: its own, and one for each upload of it.
	wanted := mailbox.Query{ID: s.mail}
	if seq, err := strconv.ParseInt(strings.TrimPrefix(s.mail, "#"), 10, 64); err == nil {
		m, err := s.agent.Message(ctx, seq)
		if err != nil {
			return nil, err
		}
		wanted = mailbox.Query{ID: firstID(m), Peer: m.From.UUAID}
	}
	found, err := s.list(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(found, func(e mailbox.Entry) bool { return e.Peer != found[0].Peer }) {
		return nil, errors.New("several senders have used this id; choose one with --from")
	}
	if unfetched.Peer = wanted.Peer; len(found) > 0 {
		unfetched.Peer = found[0].Peer
	}
	waiting, err := s.list(ctx, unfetched)
	for _, entry := range waiting {
		if m, err := s.agent.Message(ctx, entry.Seq); err == nil && m.ID != wanted.ID && firstID(m) == wanted.ID {
			found = append(found, entry)
		}
	}
	return found, err
}

// firstID returns the id under which the file that m stands for was sent first.
func firstID(m *mailbox.Message) string {
	var said blob.Mail
	_ = m.Decode(&said) // Only a reference says anything.
	return cmp.Or(said.Resends, m.ID)
}

// list returns the inbound files and references that the queries select.
func (s *search) list(ctx context.Context, queries ...mailbox.Query) (found []mailbox.Entry, err error) {
	for _, query := range queries {
		query.Kind = mailbox.KindFile
		for entry, err := range s.agent.Mailbox().Entries(ctx, query) {
			if err != nil {
				return nil, err
			}
			if !entry.Outbound && (s.from == "" || entry.Peer == s.from) {
				found = append(found, entry)
			}
		}
	}
	return found, nil
}

// open fails with errNoFile for an entry that is only a settled reference, or one
// to a large message.
func (s *search) open(ctx context.Context, entry mailbox.Entry) (m *mailbox.Message, err error) {
	switch entry.State {
	case mailbox.Quarantined:
		return nil, whyQuarantined(entry)
	case mailbox.Unfetched:
		m, err = s.agent.FetchBlob(ctx, entry.Seq)
	default:
		m, err = s.agent.Message(ctx, entry.Seq)
	}
	if err != nil {
		return nil, err
	}
	if m.Kind != mailbox.KindFile {
		s.say("mail %d is a large message and no file; pillar inbox now shows it", entry.Seq)
	}
	if _, err = m.File(ctx); errors.Is(err, mailbox.ErrNoSuchMail) {
		return nil, errNoFile
	}
	return m, err
}

func whyQuarantined(entry mailbox.Entry) error {
	for _, known := range []*refusal.Error{blob.ErrRefInvalid, blob.ErrExpired, blob.ErrNotFound, blob.ErrIntegrity, refusal.ErrSenderKeyNotActive} {
		if known.Code == entry.Reason {
			return known
		}
	}
	return &refusal.Error{Code: entry.Reason, Fix: "This mail is in quarantine, so its file was not fetched; see pillar trust quarantine --help"}
}
