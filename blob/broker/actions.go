package broker

import (
	"encoding/json/v2"
	"errors"
	"net/http"
	"strings"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/clientaddr"
	"github.com/pillar-go/pillar/internal/wiretime"
)

func (s *Server) reserve(r *http.Request, c call) (any, error) {
	o, err := s.newObject(c)
	if err != nil {
		return nil, err
	}
	// A reservation takes no room, so that unused ones cannot lock others out. This
	// only spares a sender an upload that would be refused.
	if err := s.store.room.check(o); err != nil {
		return nil, err
	}
	network := clientaddr.Tag(s.store.secret, s.clients.Network(r))
	if err := s.store.insert(r.Context(), o, network); err != nil {
		return nil, err
	}
	s.reserved.Add(1)
	return protocol.Reserved{Object: o.ID, ExpiresAt: o.ExpiresAt, Upload: s.ticket(r, http.MethodPut, o)}, nil
}

// newObject checks the terms of a reserve.
func (s *Server) newObject(c call) (*object, error) {
	var terms protocol.Terms
	err := json.Unmarshal(c.request, &terms)
	terms.SHA256 = strings.ToLower(terms.SHA256)
	expiry, dated := wiretime.Parse(terms.ExpiresAt)
	const longestTime = 40
	if err != nil || !terms.Recipient.Valid() || !protocol.IsID(terms.SHA256) || terms.Bytes <= 0 ||
		!dated || len(terms.ExpiresAt) > longestTime {
		return nil, protocol.ErrReserveMalformed
	}

	limits, start := s.config.Limits, now()
	ttl := expiry.Sub(start)
	window := protocol.Numbers{MinTTLMillis: limits.MinTTL.Milliseconds(), MaxTTLMillis: limits.MaxTTL.Milliseconds()}
	switch {
	case terms.Bytes > limits.ObjectBytes:
		return nil, limitError{protocol.ErrObjectTooLarge, protocol.Numbers{MaxBytes: limits.ObjectBytes}}
	case ttl < 0:
		return nil, limitError{protocol.ErrExpiryOutOfRange.WithStatus(http.StatusGone), window}
	// A sender fixes its expiry between the challenge and now, and may mean either bound.
	case expiry.Sub(c.challenged) < limits.MinTTL || ttl > limits.MaxTTL:
		return nil, limitError{protocol.ErrExpiryOutOfRange, window}
	case c.selfCertified && ttl > limits.SelfCertifiedTTL:
		return nil, limitError{protocol.ErrTTLExceeded, protocol.Numbers{MaxTTLMillis: limits.SelfCertifiedTTL.Milliseconds()}}
	}
	return &object{
		ID: c.Object, Sender: c.Agent, Terms: terms,
		selfCertified: c.selfCertified,
		state:         reserved,
		deadline:      start.Add(min(ttl, limits.ReservationTTL)),
	}, nil
}

func (s *Server) finalize(r *http.Request, c call) (any, error) {
	o, err := s.store.update(r.Context(), c.Object, func(o *object) error {
		switch {
		case o == nil || o.Sender != c.Agent:
			return protocol.ErrNoReservation
		case o.state != reserved:
			return protocol.ErrNotFinalizable
		case o.lapsed():
			return limitError{protocol.ErrReservationExpired, protocol.Numbers{MaxAgeMillis: s.config.Limits.ReservationTTL.Milliseconds()}}
		}
		// The hash was checked as the bytes came.
		switch size, err := s.store.fileSize(o); {
		case errors.Is(err, protocol.ErrStoredMissing):
			return faultError{protocol.ErrNotUploaded}
		case err != nil:
			return err
		case size != o.Bytes:
			return faultError{protocol.ErrUploadMismatch}
		}
		o.state = finalized
		o.deadline, _ = wiretime.Parse(o.ExpiresAt) // The reserve has read it.
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.finalized.Add(1)
	return protocol.Finalized{Blob: o.Object}, nil
}

func (s *Server) redeem(r *http.Request, c call) (any, error) {
	o, err := s.store.get(r.Context(), c.Object)
	if err != nil {
		return nil, err
	}
	if err := s.mayRedeem(o, c); err != nil {
		return nil, err
	}
	// The file is read outside the write, which would hold up all others.
	damage := s.store.verifyFile(o)

	o, err = s.store.update(r.Context(), c.Object, func(o *object) error {
		if err := s.mayRedeem(o, c); err != nil {
			return err
		}
		switch {
		case errors.Is(damage, protocol.ErrStoredMissing):
			return faultError{protocol.ErrStoredMissing.WithStatus(http.StatusUnprocessableEntity)}
		case errors.Is(damage, protocol.ErrStoredCorrupt):
			return faultError{protocol.ErrStoredCorrupt}
		}
		o.redeems++
		return damage
	})
	if err != nil {
		return nil, err
	}
	s.redeemed.Add(1)
	return protocol.Redeemed{Blob: o.Object, Download: s.ticket(r, http.MethodGet, o)}, nil
}

func (s *Server) mayRedeem(o *object, c call) error {
	if o != nil && o.Recipient != c.Agent {
		return protocol.ErrNotRecipient
	}
	if err := o.checkAvailable(); err != nil {
		return err
	}
	if limit := s.config.Limits.SelfCertifiedRedeems; o.selfCertified && exceeds(o.redeems+1, limit) {
		return limitError{protocol.ErrRedeemLimit, protocol.Numbers{MaxRedeems: limit}}
	}
	return nil
}
