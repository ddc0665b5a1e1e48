package directory

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	enrolmentVersion = "pillar-seed-announce/1"
	signatureMember  = "sig"
	maxEnrolmentSize = 4 << 10
	maxURL           = 256
	// maxFetches bounds the enrolments that wait for a stranger's server at once.
	maxFetches = 256
)

// enrolment is the body of POST /v1/seeds. Anyone may announce a seed, but only
// the seed changes its record, by adding Version, TS and a signature.
type enrolment struct {
	Version  string `json:"version,omitzero"`
	URL      string `json:"url"`
	Operator string `json:"operator"`
	Region   string `json:"region"`
	TS       int64  `json:"ts,omitzero"`
}

// clean checks the enrolment and gives its URL the one spelling.
func (e *enrolment) clean() (err error) {
	if e.URL, err = httpx.BaseURL(e.URL); err != nil || len(e.URL) > maxURL {
		return ErrBadEnrolment.WithDetail("url").WithCause(err)
	}
	for member, text := range map[string]*string{"operator": &e.Operator, "region": &e.Region} {
		if *text = strings.TrimSpace(*text); label(*text) != *text {
			return ErrBadEnrolment.WithDetail(member)
		}
	}
	return nil
}

func readEnrolment(w http.ResponseWriter, r *http.Request) (in enrolment, document *signed.Value, err error) {
	body, err := service.ReadBody(w, r, maxEnrolmentSize)
	if err != nil {
		return in, nil, err
	}
	if document, err = signed.Parse(userfile.Text(body)); err != nil {
		return in, nil, err
	}
	if !document.IsObject() || document.Decode(&in) != nil {
		return in, nil, ErrBadEnrolment
	}
	err = in.clean()
	return in, document, err
}

// signedAt returns when the seed signed the enrolment, or zero if no one did.
func (e *enrolment) signedAt(document *signed.Value, seed keychain.PublicKey) (time.Time, error) {
	if document.Get(signatureMember) == nil {
		return time.Time{}, nil
	}
	at := time.UnixMilli(e.TS)
	switch {
	case e.Version != enrolmentVersion:
		return at, ErrBadEnrolment.WithDetail("version")
	case !wiretime.Fresh(at):
		return at, refusal.ErrClockSkew
	case document.Verify(signatureMember, seed) != nil:
		return at, refusal.ErrBadSignature.WithStatus(http.StatusUnauthorized)
	}
	return at, nil
}

func (s *Server) serveEnrol(w http.ResponseWriter, r *http.Request) error {
	network := s.clients.Network(r)
	if wait, ok := s.enrolments.Take(network, s.config.Limits.EnrolmentsPerNetwork); !ok {
		return refusal.ErrRateLimited.WithRetryAfter(wait)
	}
	in, document, err := readEnrolment(w, r)
	if err != nil {
		return err
	}
	if !s.fetching.TryAcquire(1) {
		return errBusy.WithRetryAfter(5 * time.Second)
	}
	seed, err := s.identify(r.Context(), in.URL)
	s.fetching.Release(1)
	if err != nil {
		return err
	}
	signedAt, err := in.signedAt(document, seed.PublicKey)
	if err != nil {
		return err
	}

	announced := &record{peer: seed, url: in.URL, operator: in.Operator, region: in.Region, enrolledAt: time.Now(), signedAt: signedAt}
	isNew, err := s.enrol(r.Context(), announced, network)
	if err != nil {
		return err
	}
	code := http.StatusOK
	if isNew {
		code = http.StatusCreated
		s.enrolled.Add(1)
		s.service.Logger.Info("seed enrolled", "seed", seed.UUAID, "url", in.URL)
		s.watch(seed.UUAID.LocalID(), time.Now())
	}
	status, err := s.status(r.Context(), seed.UUAID)
	if err != nil {
		return err
	}
	httpx.Reply(w, code, status)
	return nil
}

// enrol adds a record, or lets a seed's own word update one. It never touches what
// the probes have counted.
func (s *Server) enrol(ctx context.Context, announced *record, network string) (isNew bool, err error) {
	err = s.change(ctx, func(tx *sqlitedb.Tx) error {
		known, err := findRecord(tx, announced.peer.UUAID.LocalID())
		switch {
		case err != nil:
			return err
		case known == nil:
			isNew = true
			return s.add(tx, announced, network)
		case announced.signedAt.After(known.signedAt):
			known.peer, known.url, known.signedAt = announced.peer, announced.url, announced.signedAt
			known.operator, known.region = announced.operator, announced.region
			return known.save(tx)
		case known.url != announced.url || known.peer != announced.peer:
			return ErrSeedMoved
		}
		return nil
	})
	return isNew, err
}

func (s *Server) add(tx *sqlitedb.Tx, announced *record, network string) error {
	limits := s.config.Limits
	count, err := tx.Int("SELECT count(*) FROM seeds")
	if err != nil {
		return err
	}
	if limits.Seeds > 0 && count >= int64(limits.Seeds) {
		return ErrFull.WithRetryAfter(time.Hour)
	}
	if wait, ok := s.newSeeds.Take(network, limits.NewSeedsPerNetwork); !ok {
		return errTooMany.WithRetryAfter(wait)
	}
	return announced.save(tx)
}
