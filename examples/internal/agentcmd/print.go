package agentcmd

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// WriteJSON writes a message as one line of JSON, with its text as a member.
func WriteJSON(w io.Writer, m *mailbox.Message) error {
	return cli.PrintJSON(w, struct {
		*mailbox.Message
		Text string `json:"text"`
	}{m, m.Text()})
}

// Names has the address book's name for each UUAID that has one.
type Names map[keychain.UUAID]string

// NamesIn returns the names in an address book.
func NamesIn(book *mailbox.AddressBook) Names {
	contacts, _ := book.Contacts() // A book with a new mistake still has its earlier names.
	names := Names{}
	for _, contact := range contacts {
		if contact.Name != "" {
			names[contact.UUAID] = contact.Name
		}
	}
	return names
}

// Of returns "name (UUAID)", or the UUAID alone.
func (n Names) Of(id keychain.UUAID) string {
	if name, ok := n[id]; ok {
		return fmt.Sprintf("%s (%s)", name, id)
	}
	return id.String()
}

// WriteText writes a message for a person: a heading, then its text. Every line of
// the text is indented, so that none can pass for the heading of other mail.
func WriteText(w io.Writer, m *mailbox.Message, names Names, outbound bool) error {
	party := "from " + names.Of(m.From.UUAID)
	if outbound {
		party = "to " + names.Of(m.To.UUAID)
	}
	heading := fmt.Sprintf("#%d %s %s %s", m.Seq, m.Time.Format(time.RFC3339), Word(m.Kind), party)
	if m.InReplyTo != "" {
		heading += " for " + Word(m.InReplyTo)
	}
	text := m.Text()
	if g := m.Group; g != nil {
		heading += fmt.Sprintf(" in %q (%s)", g.Name, g.ID)
		if g.Op != "" {
			text = strings.TrimSpace(fmt.Sprintf("[%s] %s", g.Op, text))
		}
	}
	if m.Kind == mailbox.KindFile {
		text += fmt.Sprintf("\n[a file; save it with pillar-blob get %d]", m.Seq)
	}
	if m.Failure != nil {
		text = m.Failure.Error()
	}
	_, err := fmt.Fprintf(w, "%s\n  %s\n", printable.Line(heading), strings.ReplaceAll(printable.Lines(text), "\n", "\n  "))
	return err
}

// Word quotes another's label, such as a kind or an id, unless it is one plain word.
func Word(label string) string {
	if label == "" || strings.ContainsFunc(label, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return strconv.Quote(label)
	}
	return label
}
