package carrier

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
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

func (s *Server) serveInbox(w http.ResponseWriter, r *http.Request, inbox keychain.UUAID) {
	now := time.Now()
	since, wait, err := parseInboxQuery(r.URL.RawQuery, s.limits.MaxWait)
	if err == nil {
		err = authenticate(r.Header, inbox, since, now)
	}
	if err == nil {
		err = s.admit(r, Access{Inbox: inbox})
	}
	var rows []Row
	if err == nil {
		span := Span{Inbox: inbox, After: since, MaxRows: maxPageRows, MaxBytes: chunkBytes}
		rows, err = s.awaitRows(r, span, s.fitToHost(w, r, wait))
	}
	if err != nil {
		s.refuse(w, err)
		return
	}
	s.writePage(w, r, inbox, rows)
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

// awaitRows returns the first rows of span, waiting for some if there are none.
func (s *Server) awaitRows(r *http.Request, span Span, wait time.Duration) ([]Row, error) {
	// Watch before reading, so that no commit falls between the two.
	woken, stop := s.store.Watch(span.Inbox)
	defer stop()
	rows, err := s.read(r, span)
	if err != nil || len(rows) > 0 || wait <= 0 {
		return rows, err
	}

	if !s.takePollSlot(s.allowanceOf(r, span.Inbox, time.Now()).priority) {
		return nil, refusal.ErrBusy.WithRetryAfter(busyFloor)
	}
	defer s.counters.openPolls.Add(-1)
	timeout, hostStopping := time.After(wait), s.hostShutdown(r)
	for {
		select {
		case <-woken:
			if rows, err := s.read(r, span); err != nil || len(rows) > 0 {
				return rows, err
			}
			continue
		case <-timeout:
		case <-hostStopping:
		case <-s.closing.Done():
		case <-r.Context().Done():
		}
		return nil, nil
	}
}

func (s *Server) takePollSlot(priority bool) bool {
	for limit := s.limits.polls(priority); ; {
		open := s.counters.openPolls.Load()
		if open >= limit {
			return false
		}
		if s.counters.openPolls.CompareAndSwap(open, open+1) {
			return true
		}
	}
}

func (s *Server) read(r *http.Request, span Span) ([]Row, error) {
	rows, err := s.store.Read(r.Context(), span)
	if err != nil {
		return nil, s.storeFailed(err)
	}
	return rows, nil
}

// writePage sends the stored bytes as they are, starting with rows and reading on
// until the page is full.
func (s *Server) writePage(w http.ResponseWriter, r *http.Request, inbox keychain.UUAID, rows []Row) {
	httpx.Start(w, http.StatusOK)
	out := bufio.NewWriterSize(w, min(totalSize(rows)+128, 64<<10))
	out.WriteString(`{"envelopes":[`)

	count, size := 0, 0
	for len(rows) > 0 {
		fitting := rowsThatFit(rows, maxPageBytes-size)
		for _, row := range fitting {
			if count++; count > 1 {
				out.WriteByte(',')
			}
			fmt.Fprintf(out, `{"seq":%d,"envelope":`, row.Seq)
			out.Write(row.Envelope)
			out.WriteByte('}')
		}
		size += totalSize(fitting)
		if totalSize(fitting) < chunkBytes || len(fitting) < len(rows) || count == maxPageRows || out.Flush() != nil {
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
