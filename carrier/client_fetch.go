package carrier

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf16"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// readMargin is how much longer than its wait a read may take.
	readMargin = 15 * time.Second
	// maxFetchRows bounds a page from a carrier that ignores the usual 200.
	maxFetchRows = 1000
	// markBytes of a row tell it from any other, so a check need not download the rest.
	markBytes = 8 << 10
)

// Cursor is a place in one inbox at one carrier. The zero Cursor is the start.
type Cursor struct {
	// Seq is that of the last row read.
	Seq int64 `json:"seq"`
	// Mark identifies that row, so that a carrier which has lost it and given its
	// seq to another can be found out.
	Mark string `json:"mark"`
}

// Query asks one carrier for a page.
type Query struct {
	// After is where the page starts. Default the oldest mail.
	After Cursor
	// Wait is how long the carrier may hold the read if there is no mail. It is
	// rounded up to seconds. Default not at all.
	Wait time.Duration
	// Delegation, if set, reads its principal's inbox instead of the client's.
	Delegation *delegation.Delegation
}

// Page is some of an inbox, oldest first. More may follow until a page is empty.
type Page struct {
	Carrier string
	Mail    []Mail
	// Cursor is where the next page starts.
	Cursor Cursor
}

// Mail is one row of a page: a verified envelope, or the reason why it is none.
type Mail struct {
	Seq int64
	// Envelope is nil if Err is set.
	Envelope *envelope.Envelope
	// Raw is what the carrier sent, cut at [MaxEnvelopeBytes].
	Raw []byte
	Err error
}

// Fetch reads one page from one of the client's carriers. Reading removes nothing.
func (c *Client) Fetch(ctx context.Context, carrier string, query Query) (*Page, error) {
	carrier, err := c.resolve(carrier)
	if err != nil {
		return nil, err
	}
	page := &Page{Carrier: carrier, Cursor: query.After}
	size := 0
	err = c.readRows(ctx, carrier, query, scanPage, func(mail Mail) bool {
		if mail.Seq == 0 || mail.Seq > query.After.Seq {
			page.Mail = append(page.Mail, mail)
			size += len(mail.Raw)
		}
		return size < maxPageBytes && len(page.Mail) < maxFetchRows
	})
	// What came before a page broke off is kept, so that a slow link gets somewhere.
	if err != nil && (len(page.Mail) == 0 || ctx.Err() != nil) {
		return nil, err
	}
	if len(page.Mail) > 0 {
		last := slices.MaxFunc(page.Mail, func(a, b Mail) int { return cmp.Compare(a.Seq, b.Seq) })
		if last.Seq > 0 {
			page.Cursor = Cursor{Seq: last.Seq, Mark: markOf(last)}
		}
	}
	verifyAll(page.Mail, c.inbox(query.Delegation))
	return page, nil
}

func markOf(mail Mail) string {
	sum := sha256.Sum256(mail.Raw[:min(len(mail.Raw), markBytes)])
	return hex.EncodeToString(sum[:16])
}

// verifyAll spreads a large page over the processors.
func verifyAll(mail []Mail, inbox keychain.UUAID) {
	const leastPerWorker = 16
	now := time.Now()
	verify := func(share []Mail) {
		for i := range share {
			share[i].verify(inbox, now)
		}
	}
	if len(mail) <= leastPerWorker {
		verify(mail)
		return
	}
	var workers sync.WaitGroup
	for share := range slices.Chunk(mail, max(leastPerWorker, len(mail)/runtime.GOMAXPROCS(0)+1)) {
		workers.Go(func() { verify(share) })
	}
	workers.Wait()
}

func (m *Mail) verify(inbox keychain.UUAID, now time.Time) {
	if m.Err != nil {
		return
	}
	m.Envelope, m.Err = envelope.Open(m.Raw, now)
	if m.Err == nil && m.Envelope.Recipient() != inbox {
		m.Envelope, m.Err = nil, refusal.ErrWrongRecipient
	}
}

func (c *Client) inbox(granted *delegation.Delegation) keychain.UUAID {
	if granted != nil {
		return granted.Principal().UUAID
	}
	return c.config.Identity.UUAID()
}

// readRows streams a page's rows, unverified, to take until it returns false.
func (c *Client) readRows(ctx context.Context, carrier string, query Query, scan func(io.Reader, func(Mail) bool) error, take func(Mail) bool) error {
	bounded, cancel := context.WithTimeout(ctx, max(query.Wait, 0)+readMargin)
	defer cancel()
	request, err := c.inboxRequest(bounded, carrier, query)
	if err != nil {
		return err
	}
	response, err := c.do(ctx, request, c.inbox(query.Delegation))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reply, _ := readReply(response)
		return refusedBy(request.URL, response, reply.Error, reply.Fix)
	}

	err = scan(response.Body, take)
	if errors.Is(err, errGlanced) {
		return nil // A new connection costs less than the rest of the row.
	}
	if errors.Is(err, errNotAPage) || errors.Is(err, io.EOF) {
		return badResponse(request.URL, "sent something that is not a page")
	}
	if err != nil {
		return unreachable(ctx, request.URL, err)
	}
	_, _ = io.CopyN(io.Discard, response.Body, maxReplyBytes) // A connection is kept only if read to the end.
	return nil
}

func (c *Client) inboxRequest(ctx context.Context, carrier string, query Query) (*http.Request, error) {
	inbox := c.inbox(query.Delegation)
	seconds := (max(query.Wait, 0) + time.Second - 1) / time.Second
	// QueryEscape writes the colons as upstream's client does.
	target := fmt.Sprintf("%s%s%s?since=%d&wait=%d", carrier, pathInbox, url.QueryEscape(inbox.String()), query.After.Seq, seconds)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	id, timestamp := c.config.Identity, strconv.FormatInt(time.Now().UnixMilli(), 10)
	request.Header.Set(headerPublicKey, id.PublicKey().String())
	request.Header.Set(headerTimestamp, timestamp)
	request.Header.Set(headerSignature, hex.EncodeToString(id.Sign(inboxText(inbox, query.After.Seq, timestamp))))
	if query.Delegation != nil {
		document, err := signed.Canonical(jsontext.Value(query.Delegation.Bytes()))
		if err != nil {
			return nil, err
		}
		request.Header.Set(headerDelegation, asciiJSON(document))
		if query.Delegation.Delegate().PublicKey == id.PublicKey() {
			request.Header.Set(headerPublicKey, query.Delegation.DelegateKeyText())
		}
	}
	return request, nil
}

// asciiJSON escapes what a header cannot carry. Node would read it as Latin-1.
func asciiJSON(document []byte) string {
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(string(document))) {
		if unit < 0x7f {
			text.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}
