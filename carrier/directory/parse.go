package directory

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

const (
	maxLabel   = 64
	maxReports = 100
)

// ErrBadEntry is why a member or entry of a listing is skipped, unless its UUAID
// or key has a refusal of its own.
var ErrBadEntry = &refusal.Error{Code: "directory-bad-entry", Fix: "This part of the directory was left out; ask whoever publishes it to correct it"}

// An editor that saves a label in Latin-1 should not cost anyone the directory.
var lenient = jsontext.AllowInvalidUTF8(true)

// Parse reads a directory.json. A member or entry of another shape, or whose key
// does not own its UUAID, is left out and named in [Listing.Skipped]. It fails
// with [ErrMalformed] if nothing says that data is a directory.
func Parse(data []byte) (*Listing, error) {
	if len(data) > maxListingSize {
		return nil, ErrMalformed.WithCause(fmt.Errorf("it has %d bytes", len(data)))
	}
	var members struct {
		Protocol jsontext.Value `json:"protocol"`
		Carrier  jsontext.Value `json:"carrier"`
		Issuer   jsontext.Value `json:"issuer"`
		Agents   jsontext.Value `json:"agents"`
		Seeds    jsontext.Value `json:"seeds"`
	}
	if err := decode(userfile.Text(data), '{', &members); err != nil {
		return nil, ErrMalformed.WithCause(err)
	}
	if members.Carrier == nil && members.Agents == nil && members.Seeds == nil {
		return nil, ErrMalformed.WithCause(errors.New("it has none of the members carrier, seeds and agents"))
	}

	r := reader{agents: map[keychain.UUAID]bool{}, urls: map[string]bool{}}
	r.text("protocol", members.Protocol, func(text string) error {
		r.Protocol = label(text)
		return nil
	})
	r.text("carrier", members.Carrier, func(text string) (err error) {
		r.Carrier, err = httpx.BaseURL(text)
		return err
	})
	r.text("issuer", members.Issuer, func(text string) error {
		issuer, err := keychain.ParsePublicKey(text)
		if err == nil {
			r.Issuer = issuer
		}
		return err
	})
	r.list("agents", members.Agents, r.addAgent)
	r.list("seeds", members.Seeds, r.addSeed)
	if r.unreported > 0 {
		r.Skipped = append(r.Skipped, ErrBadEntry.WithCause(fmt.Errorf("and %d more entries", r.unreported)))
	}
	// Within a rung the directory knows best.
	slices.SortStableFunc(r.Seeds, func(a, b Seed) int { return b.Rung.Rank() - a.Rung.Rank() })
	return &r.Listing, nil
}

type reader struct {
	Listing
	agents     map[keychain.UUAID]bool
	urls       map[string]bool
	unreported int
}

func (r *reader) skip(where string, err error) {
	if len(r.Skipped) >= maxReports {
		r.unreported++
		return
	}
	if refusal.Code(err) == "" {
		err = ErrBadEntry.WithCause(err)
	}
	r.Skipped = append(r.Skipped, fmt.Errorf("%s: %w", where, err))
}

func (r *reader) text(name string, value jsontext.Value, use func(string) error) {
	if absent(value) {
		return
	}
	var text string
	err := decode(value, '"', &text)
	if err == nil && strings.TrimSpace(text) != "" {
		err = use(text)
	}
	if err != nil {
		r.skip(name, err)
	}
}

func (r *reader) list(name string, value jsontext.Value, add func(jsontext.Value) error) {
	if absent(value) {
		return
	}
	if value.Kind() != '[' {
		r.skip(name, errWrongKind['['])
		return
	}
	// One entry at a time: a list of millions of tiny ones would take many times its size.
	entries := jsontext.NewDecoder(bytes.NewBuffer(value), lenient)
	_, _ = entries.ReadToken() // Parse has checked the syntax, so only the list's end fails.
	for i := 0; ; i++ {
		entry, err := entries.ReadValue()
		if err != nil {
			return
		}
		if err := add(entry); err != nil {
			r.skip(fmt.Sprintf("%s[%d]", name, i), err)
		}
	}
}

// named is the identity in an entry, as text that a person may have typed.
type named struct {
	UUAID     string `json:"uuaid"`
	PublicKey string `json:"publicKey"`
}

func (r *reader) addAgent(value jsontext.Value) error {
	var entry named
	if err := decode(value, '{', &entry); err != nil {
		return err
	}
	peer, err := keychain.ParsePeer(entry.UUAID, entry.PublicKey)
	if err != nil {
		return err
	}
	if !r.agents[peer.UUAID] {
		r.agents[peer.UUAID] = true
		r.Agents = append(r.Agents, peer)
	}
	return nil
}

func (r *reader) addSeed(value jsontext.Value) error {
	var entry struct {
		named
		URL      string  `json:"url"`
		Tier     string  `json:"tier"`
		Priority bool    `json:"priority"`
		Uptime   float64 `json:"uptime"`
		Operator string  `json:"operator"`
		Region   string  `json:"region"`
	}
	if err := decode(value, '{', &entry); err != nil {
		return err
	}
	url, err := httpx.BaseURL(entry.URL)
	if err != nil {
		return err
	}
	var peer keychain.Peer
	switch {
	case entry.PublicKey != "":
		peer, err = keychain.ParsePeer(entry.UUAID, entry.PublicKey)
	case entry.UUAID != "":
		peer.UUAID, err = keychain.ParseUUAID(entry.UUAID)
	}
	switch {
	case err != nil:
		return err
	case entry.Uptime < 0 || entry.Uptime > 1:
		return fmt.Errorf("the uptime %v is not a share from 0 to 1", entry.Uptime)
	case r.urls[url]:
		return fmt.Errorf("%.200q is listed twice", url)
	}
	r.urls[url] = true
	r.Seeds = append(r.Seeds, Seed{
		URL:       url,
		UUAID:     peer.UUAID,
		PublicKey: peer.PublicKey,
		Rung:      tier.Rung(strings.ToLower(label(entry.Tier))).Step().Rung,
		Priority:  entry.Priority,
		Uptime:    entry.Uptime,
		Operator:  label(entry.Operator),
		Region:    label(entry.Region),
	})
	return nil
}

func absent(value jsontext.Value) bool { return value == nil || value.Kind() == 'n' }

var errWrongKind = map[jsontext.Kind]error{
	'{': errors.New("not a JSON object"),
	'[': errors.New("not a JSON array"),
	'"': errors.New("not a JSON string"),
}

// decode unmarshals a value that has to be of one kind.
func decode(value jsontext.Value, kind jsontext.Kind, out any) error {
	if value.Kind() != kind {
		return errWrongKind[kind]
	}
	err := json.Unmarshal(value, out, lenient)
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("the member %.64q has the wrong type", mismatch.JSONPointer.LastToken())
	}
	return err
}

// label makes a stranger's words short and harmless.
func label(text string) string {
	return strings.TrimSpace(printable.Cut(strings.TrimSpace(text), maxLabel))
}
