package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/refusal"
)

// firstGuess is the room that data of an unknown size gets at first.
const firstGuess = 1 << 20

// UploadOptions are the choices of one upload.
type UploadOptions struct {
	// Size is the length of the data, if it is known. It only saves memory.
	Size int64
	// Progress follows the transfer.
	Progress Progress
}

// Upload reads data to its end, encrypts it and leaves it with a broker. The
// recipient knows nothing of it until the envelope of [Ref.Seal] arrives.
func (c *Client) Upload(ctx context.Context, draft Draft, data io.Reader, options UploadOptions) (*Ref, error) {
	switch {
	case len(c.config.Brokers) == 0:
		return nil, ErrNoBroker
	case !draft.To.Valid():
		return nil, refusal.ErrBadRecipient
	case draft.TTL < 0:
		return nil, errors.New("blob: Draft.TTL is negative")
	}
	buffer, err := readData(data, options.Size)
	if err != nil {
		return nil, err
	}
	u := &upload{draft: draft, buffer: buffer, progress: options.Progress}

	var failure error
	for _, broker := range c.config.Brokers {
		err := c.visit(ctx, broker, func(s *session) error {
			return persist(ctx, needsNewObject, func() error { return u.send(ctx, s) })
		})
		switch {
		case err == nil:
			return u.ref, nil
		case ctx.Err() != nil || u.buffer == nil:
			return nil, err
		case failure == nil || Temporary(err) && !Temporary(failure):
			failure = err // The caller should hear that a later try may succeed.
		}
	}
	return nil, failure
}

// readData returns all of source, with room to encrypt it in place.
func readData(source io.Reader, size int64) ([]byte, error) {
	if size <= 0 {
		size = firstGuess
	}
	if err := checkSize(size); err != nil {
		return nil, err
	}
	var data []byte
	for _, limit := range []int64{size, MaxSize} {
		data = append(make([]byte, 0, limit+tagSize), data...)
		for int64(len(data)) <= limit {
			n, err := source.Read(data[len(data) : limit+1])
			if data = data[:len(data)+n]; err == io.EOF && int64(len(data)) <= limit {
				return data, checkSize(int64(len(data)))
			} else if err != nil && err != io.EOF {
				return nil, fmt.Errorf("read the blob's data: %w", err)
			}
		}
		if len(data) > MaxSize {
			break
		}
	}
	return nil, checkSize(int64(len(data)))
}

// upload is one blob on its way, over however many attempts.
type upload struct {
	draft    Draft
	progress Progress
	// buffer holds the data until there is a ref, and then the ref's stored bytes.
	buffer []byte
	ref    *Ref
}

// needsNewObject reports whether an upload that failed could succeed from the start.
func needsNewObject(err error) bool {
	return isAny(err, protocol.ErrUploadTicket, protocol.ErrUploadNotAccepted, protocol.ErrUploadMismatch,
		protocol.ErrNotFinalizable, protocol.ErrNotUploaded, protocol.ErrNoReservation, protocol.ErrReservationExpired)
}

func (u *upload) send(ctx context.Context, s *session) error {
	var reserved protocol.Reserved
	if err := persist(ctx, mayPass, func() error { return u.reserve(ctx, s, &reserved) }); err != nil {
		return err
	}
	target, client, err := s.follow(reserved.Upload)
	if err != nil {
		return err
	}
	if err := persist(ctx, mayPass, func() error { return u.put(ctx, client, target) }); err != nil {
		return err
	}
	return s.act(ctx, protocol.Finalize, u.ref.object, &struct{}{})
}

func (u *upload) reserve(ctx context.Context, s *session, reply *protocol.Reserved) error {
	subject := s.subject(protocol.Reserve, "")
	challenge, object, err := s.challenge(ctx, subject)
	if err != nil {
		return err
	}
	// The ciphertext is bound to its object, so an earlier attempt's is of no use.
	// Turning it back saves keeping a second copy.
	if u.ref != nil {
		if u.buffer, err = u.ref.Decrypt(u.buffer, u.buffer); err != nil {
			return err
		}
	}
	u.ref, u.buffer, err = Encrypt(u.buffer, s.client.config.Identity, u.draft, Location{Broker: s.broker, Object: object}, u.buffer)
	if err != nil {
		return err
	}
	terms := protocol.Terms{Recipient: u.draft.To, SHA256: u.ref.hash, Bytes: int64(len(u.buffer)), ExpiresAt: u.ref.expiryText}
	return s.request(ctx, challenge, protocol.Request{Subject: subject, Terms: terms}, reply)
}

func (u *upload) put(ctx context.Context, client *http.Client, target string) error {
	t := startTransfer(ctx, int64(len(u.buffer)), u.progress)
	defer t.end()
	request, err := http.NewRequestWithContext(t.ctx, http.MethodPut, target, t.meter(bytes.NewReader(u.buffer), 0))
	if err != nil {
		return ErrBrokerRejected.WithCause(errors.Unwrap(err))
	}
	request.ContentLength = t.total
	request.Header.Set("Content-Type", "application/octet-stream")
	response, err := t.do(client, request)
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, response.Body, protocol.MaxDocumentBytes) // So that the connection is used again.
	return response.Body.Close()
}
