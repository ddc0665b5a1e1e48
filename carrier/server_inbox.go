package carrier

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// chunkBytes is how much of a page is taken from the store at a time, which is
// about all that a slow reader can make the server hold.
const chunkBytes = 256 << 10

var secondsPattern = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)

// poll is one read of an inbox.
type poll struct {
	span     Span
	wait     time.Duration
	priority bool
	network  string
	// delegate is the reader's key if the inbox is not its own, and else nil.
	delegate *keychain.PublicKey
	// rows are the first of the page.
	rows []Row

	woken, stopping <-chan struct{}
	stopWatching    func()

	// hasSlot and displaced are set by pollSlots, which closes displaced when it gives
	// the slot to another.
	hasSlot   bool
	displaced chan struct{}
}

func (s *Server) serveInbox(w http.ResponseWriter, r *http.Request, inbox keychain.UUAID) {
	p := &poll{span: Span{Inbox: inbox, MaxRows: maxPageRows, MaxBytes: chunkBytes}, stopWatching: func() {}}
	defer func() { p.stopWatching() }()

	err := onOwnStack(func() error { return s.beginPoll(w, r, p) })
	if err == nil && len(p.rows) == 0 && p.wait > 0 {
		err = s.awaitRows(r, p)
	}
	if err != nil {
		s.refuse(w, err)
		return
	}
	s.servePage(w, r, p)
}

// servePage answers with the page that begins with p.rows.
func (s *Server) servePage(w http.ResponseWriter, r *http.Request, p *poll) {
	claim, err := s.makeRoom(r, p)
	if claim != nil {
		defer claim.free()
	}
	if err != nil {
		s.refuse(w, err)
		return
	}
	rows := p.rows
	p.rows = nil // Or the first chunk would be held all through the page.
	s.writePage(w, r, p.span.Inbox, rows, claim)
}

// makeRoom claims the memory for a large page. If none is free it makes the page a small
// one, so that only a large envelope ever waits.
func (s *Server) makeRoom(r *http.Request, p *poll) (_ *claim, err error) {
	size := totalSize(p.rows)
	if size <= httpx.SmallBody {
		return nil, nil
	}
	if size >= chunkBytes {
		size = max(size, chunkBytes+s.limits.MaxBodyBytes) // Other chunks follow.
	}
	if claim := s.pages.take(r.Context(), p.network, size, 0); claim != nil {
		return claim, nil
	}
	if p.rows = slices.Clone(rowsThatFit(p.rows, httpx.SmallBody)); len(p.rows) > 0 {
		return nil, nil
	}
	claim := s.pages.take(r.Context(), p.network, size, roomWait)
	if claim == nil {
		return nil, errNoRoom
	}
	p.rows, err = s.read(r, p.span)
	return claim, err
}

// onOwnStack calls f on another goroutine and waits for it. Verifying and reading
// need a deep stack, which a goroutine would keep all through its long wait. A
// panic comes back to the caller, for the host to recover.
func onOwnStack(f func() error) (err error) {
	panicked := make(chan any, 1)
	go func() {
		defer func() { panicked <- recover() }()
		err = f()
	}()
	if cause := <-panicked; cause != nil {
		panic(cause)
	}
	return err
}

// beginPoll checks the request and takes a first look at the inbox.
func (s *Server) beginPoll(w http.ResponseWriter, r *http.Request, p *poll) (err error) {
	inbox, now := p.span.Inbox, time.Now()
	if p.span.After, p.wait, err = parseInboxQuery(r.URL.RawQuery, s.limits.MaxWait); err != nil {
		return err
	}
	if p.delegate, err = authenticate(r.Header, inbox, p.span.After, now); err != nil {
		return err
	}
	if err := s.admit(r, Access{Inbox: inbox}); err != nil {
		return err
	}
	p.wait, p.stopping = s.fitToHost(w, r, p.wait), s.stopping(r)
	p.priority, p.network = s.allowanceOf(r, inbox, now).priority, s.clients.Network(r)

	// Watch before reading, so that no commit falls between the two.
	p.woken, p.stopWatching = s.store.Watch(inbox)
	p.rows, err = s.read(r, p.span)
	return err
}

func parseInboxQuery(rawQuery string, maxWait time.Duration) (since int64, wait time.Duration, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil || len(query["since"]) > 1 || len(query["wait"]) > 1 {
		return 0, 0, refusal.ErrBadQuery
	}
	seq, err := strconv.ParseUint(cmp.Or(query.Get("since"), "0"), 10, 53)
	waitText := cmp.Or(query.Get("wait"), "0")
	if err != nil || !secondsPattern.MatchString(waitText) {
		return 0, 0, refusal.ErrBadQuery
	}
	seconds, _ := strconv.ParseFloat(waitText, 64) // Too many digits give infinity, which is cut too.
	return int64(seq), time.Duration(min(seconds, maxWait.Seconds()) * float64(time.Second)), nil
}

// awaitRows holds a poll until it has rows, its time is up, or anyone stops.
func (s *Server) awaitRows(r *http.Request, p *poll) (err error) {
	if !s.slots.take(p, s.limits) {
		return refusal.ErrBusy.WithRetryAfter(busyFloor)
	}
	defer s.slots.free(p)
	timeout := time.After(p.wait)
	for len(p.rows) == 0 && err == nil {
		select {
		case <-p.woken:
			p.rows, err = s.read(r, p.span)
			continue
		case <-p.displaced:
			return refusal.ErrBusy.WithRetryAfter(busyFloor)
		case <-timeout:
		case <-p.stopping:
		case <-r.Context().Done():
		}
		break
	}
	return err
}

func (s *Server) read(r *http.Request, span Span) ([]Row, error) {
	rows, err := s.store.Read(r.Context(), span)
	if err != nil {
		return nil, s.storeFailed(err)
	}
	return rows, nil
}

// writePage sends the stored bytes as they are, starting with rows and reading on
// until the page is full or others need its room. A small page has no claim.
func (s *Server) writePage(w http.ResponseWriter, r *http.Request, inbox keychain.UUAID, rows []Row, claim *claim) {
	httpx.Start(w, http.StatusOK)
	var body io.Writer = w
	if claim != nil {
		body = pacedPage{w, claim}
	}
	out := bufio.NewWriterSize(body, min(totalSize(rows)+128, strideBytes))
	_, _ = out.WriteString(`{"envelopes":[`) // Flush reports the first error of any write.

	count, size := 0, 0
	for len(rows) > 0 {
		fitting := rowsThatFit(rows, maxPageBytes-size)
		for _, row := range fitting {
			if count++; count > 1 {
				_ = out.WriteByte(',')
			}
			fmt.Fprintf(out, `{"seq":%d,"envelope":`, row.Seq)
			_, _ = out.Write(row.Envelope)
			_ = out.WriteByte('}')
		}
		size += totalSize(fitting)
		last := totalSize(fitting) < chunkBytes || len(fitting) < len(rows) || count == maxPageRows
		if last || out.Flush() != nil || s.pages.crowded(claim.network) {
			break
		}
		// If the store fails now, the page merely ends early.
		rows, _ = s.read(r, Span{Inbox: inbox, After: rows[len(rows)-1].Seq, MaxRows: maxPageRows - count, MaxBytes: chunkBytes})
	}
	fmt.Fprintf(out, `],"now":%d}`, time.Now().UnixMilli())
	if out.Flush() == nil {
		s.counters.served.Add(int64(count))
	}
}

func rowsThatFit(rows []Row, room int) []Row {
	for i, row := range rows {
		if room -= len(row.Envelope); room < 0 {
			return rows[:i]
		}
	}
	return rows
}

func totalSize(rows []Row) (size int) {
	for _, row := range rows {
		size += len(row.Envelope)
	}
	return size
}
