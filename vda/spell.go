package vda

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
)

const (
	maxTextSize     = 256
	maxURLSize      = 2048
	maxAmountDigits = 78 // As many as 2^256 has.
	evmPrefix       = "eip155:"
	ledgerPrefix    = "ledger:"
)

// speller puts fields into their normal form, and keeps the first fault.
type speller struct{ fault error }

func (s *speller) refuse(field, format string, args ...any) {
	if s.fault == nil {
		s.fault = fmt.Errorf("%s: %s", field, fmt.Sprintf(format, args...))
	}
}

func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func (s *speller) text(field, text string) string {
	wellFormed := utf8.ValidString(text)
	switch text = norm.NFC.String(strings.Map(plainSpace, strings.TrimSpace(text))); {
	case text == "":
		s.refuse(field, "it is missing")
	case len(text) > maxTextSize:
		s.refuse(field, "it is over %d bytes", maxTextSize)
	case !wellFormed || printable.Line(text) != text:
		s.refuse(field, "it holds a character that cannot be printed")
	}
	return text
}

// plainSpace undoes the no-break spaces of text that was copied from a page.
func plainSpace(r rune) rune {
	if unicode.Is(unicode.Zs, r) {
		return ' '
	}
	return r
}

// hex does not repeat bad text, which may be a private key in the wrong place.
func (s *speller) hex(field, text string, count int) string {
	digits := strings.TrimPrefix(fold(text), "0x")
	if len(digits) != count || strings.Trim(digits, "0123456789abcdef") != "" {
		s.refuse(field, "need 0x and %d hex digits", count)
	}
	return "0x" + digits
}

func (s *speller) uuaid(field string, name keychain.UUAID) keychain.UUAID {
	parsed, err := keychain.ParseUUAID(string(name))
	if err != nil {
		s.refuse(field, "need a UUAID, got %.80q", name)
	}
	return parsed
}

func (s *speller) hash(hash Hash) Hash {
	if hash.IsZero() {
		s.refuse("contentHash", "it is missing")
	}
	return hash
}

func (s *speller) amount(amount escrow.Amount) escrow.Amount {
	if amount.IsZero() || len(amount.String()) > maxAmountDigits {
		s.refuse("amount", "need a number above 0 of at most %d digits", maxAmountDigits)
	}
	return amount
}

func (s *speller) currency(code string) string {
	code = strings.ToUpper(strings.TrimSpace(code))
	if len(code) != 3 || strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		s.refuse("currency", "need three letters, such as EUR")
	}
	return code
}

// network leaves the case of unknown names alone: some chains' ids depend on it.
func (s *speller) network(name string) string {
	if strings.HasPrefix(fold(name), ledgerPrefix) {
		name = fold(name)
	}
	chain, isEVM := strings.CutPrefix(fold(name), evmPrefix)
	if !isEVM {
		return s.text("network", name)
	}
	id, err := strconv.ParseUint(chain, 10, 64)
	if err != nil || id == 0 {
		s.refuse("network", "need %s and a chain id in decimal", evmPrefix)
	}
	return evmPrefix + strconv.FormatUint(id, 10)
}

func (s *speller) row(text string) string {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	if err != nil || number == 0 {
		s.refuse("transaction", "need the number of a row in the ledger")
	}
	return strconv.FormatUint(number, 10)
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// url makes only those changes that RFC 3986 says keep the resource the same.
func (s *speller) url(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	if len(text) > maxURLSize {
		s.refuse("url", "it is over %d bytes", maxURLSize)
		return ""
	}
	u, err := url.Parse(escapable.ReplaceAllStringFunc(text, respellEscape))
	switch {
	case err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "":
		s.refuse("url", "need a well-formed URL that begins with https://")
		return ""
	case u.User != nil:
		s.refuse("url", "it holds a user or a password, which an attestation would publish")
	case strings.ContainsFunc(u.Host, func(r rune) bool { return r > unicode.MaxASCII }):
		s.refuse("url", "write the host in ASCII, in its xn-- form")
	case !hostAndPort.MatchString(u.Host):
		s.refuse("url", "its host or port is malformed")
	}
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme])
	if u = u.ResolveReference(u); u.Path == "" {
		u.Path = "/"
	}
	if text = u.String(); len(text) > maxURLSize {
		s.refuse("url", "it is over %d bytes", maxURLSize)
	}
	return text
}

var (
	hostAndPort = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\])(:[1-9]\d{0,4})?$`)
	// escapable matches an escape, or a character that a URL cannot hold bare.
	escapable = regexp.MustCompile(`%[[:xdigit:]]{2}|[^\w.~:/?\[\]@!$&'()*+,;=-]`)
)

func respellEscape(text string) string {
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}
