package mailbox

import "math"

// maxWaiting is how many jobs of one line are kept in memory.
const maxWaiting = 1024

const noHorizon = math.MaxInt64

// job is a row of a table of work. Jobs with the same line run one at a time and
// in order; those with none run freely.
type job struct {
	position int64
	line     string
}

// span selects the rows in (after, upTo], and of one line if that is set.
type span struct {
	after, upTo int64
	line        string
}

// schedule hands out the rows of a table as jobs. Its memory does not grow with
// the table, and a line that is stuck holds up no other: what does not fit is
// passed over and read again when the line gets there.
type schedule struct {
	// load returns the jobs among the first page of rows in a span, and the
	// position of the last row that it looked at, or 0 if the span had no more.
	load func(span) (jobs []job, last int64, err error)

	// Rows up to scanned have been read, and rows up to horizon may be.
	scanned, horizon int64
	exhausted        bool
	// long is set once a scan has filled a page.
	long  bool
	ready []job
	// lines has an entry for each line with a job that is ready or running.
	lines map[string]*line
	// starved lines have nothing in memory, but rows that were passed over.
	starved []string
}

type line struct {
	waiting []job
	// resumeAt is the first position that was passed over, or 0.
	resumeAt int64
}

func newSchedule(load func(span) ([]job, int64, error)) *schedule {
	return &schedule{load: load, horizon: noHorizon, lines: map[string]*line{}}
}

// refresh says that the table may have new rows.
func (s *schedule) refresh() { s.exhausted = false }

// rewind forgets all but which lines are running, and reads the table anew.
func (s *schedule) rewind() {
	for _, j := range s.ready {
		delete(s.lines, j.line)
	}
	for _, name := range s.starved {
		delete(s.lines, name)
	}
	for _, l := range s.lines {
		*l = line{}
	}
	s.scanned, s.exhausted, s.ready, s.starved = 0, false, nil, nil
}

// next returns a job that may start. Its line is taken until release.
func (s *schedule) next() (j job, ok bool, err error) {
	for len(s.starved) > 0 {
		if err := s.refill(); err != nil {
			return job{}, false, err
		}
	}
	for len(s.ready) == 0 {
		if s.exhausted {
			return job{}, false, nil
		}
		if err := s.scan(); err != nil {
			return job{}, false, err
		}
	}
	j, s.ready = s.ready[0], s.ready[1:]
	return j, true, nil
}

// release lets the next job of a line start.
func (s *schedule) release(name string) {
	switch l := s.lines[name]; {
	case l == nil:
	case len(l.waiting) > 0:
		s.ready, l.waiting = append(s.ready, l.waiting[0]), l.waiting[1:]
	case l.resumeAt != 0:
		s.starved = append(s.starved, name)
	default:
		delete(s.lines, name)
	}
}

func (s *schedule) scan() error {
	jobs, last, err := s.load(span{after: s.scanned, upTo: s.horizon})
	if err != nil {
		return err
	}
	s.exhausted, s.scanned, s.long = last == 0, max(s.scanned, last), s.long || last != 0
	if s.exhausted && s.horizon != noHorizon {
		s.scanned = max(s.scanned, s.horizon) // Or rows that make no job are read each time.
	}
	for _, j := range jobs {
		s.scanned = max(s.scanned, j.position)
		switch l := s.lines[j.line]; {
		case j.line == "":
			s.ready = append(s.ready, j)
		case l == nil:
			s.ready, s.lines[j.line] = append(s.ready, j), &line{}
		case l.resumeAt != 0:
		case len(l.waiting) < maxWaiting:
			l.waiting = append(l.waiting, j)
		default:
			l.resumeAt = j.position
		}
	}
	return nil
}

func (s *schedule) refill() error {
	name := s.starved[0]
	l := s.lines[name]
	jobs, last, err := s.load(span{after: l.resumeAt - 1, upTo: s.scanned, line: name})
	if err != nil {
		return err
	}
	for _, j := range jobs {
		if j.line == name {
			l.waiting = append(l.waiting, j)
		}
	}
	if l.resumeAt = 0; last != 0 {
		l.resumeAt = last + 1
	}
	s.starved = s.starved[1:]
	s.release(name)
	return nil
}

// pageEnd returns what load reports as last, given every row of its page.
func pageEnd(rows []job) int64 {
	if len(rows) < pageSize {
		return 0
	}
	return rows[len(rows)-1].position
}
