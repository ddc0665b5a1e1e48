package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
)

// DownloadOptions are the choices of one download.
type DownloadOptions struct {
	// AnyBroker allows a broker that the client was not configured with, if it is a
	// public HTTPS address. Whoever runs it learns your address and UUAID.
	AnyBroker bool
	// Progress follows the transfer.
	Progress Progress
}

// Download returns a blob's data once its hash and its tag have been checked. The
// broker is asked only if the blob has not expired and [Ref.CheckSender] passes.
func (c *Client) Download(ctx context.Context, ref *Ref, options DownloadOptions) ([]byte, error) {
	if err := ref.checkExpiry(time.Now()); err != nil {
		return nil, err
	}
	if ref.address.Recipient != c.config.Identity.UUAID() {
		return nil, invalid("it is for %s", ref.address.Recipient)
	}
	return c.retrieve(ctx, ref, options)
}

func (c *Client) retrieve(ctx context.Context, ref *Ref, options DownloadOptions) ([]byte, error) {
	if err := ref.CheckSender(ctx, c.config.Registry); err != nil {
		return nil, err
	}
	broker, err := c.locate(ref, options.AnyBroker)
	if err != nil {
		return nil, err
	}

	d := &download{ref: ref, progress: options.Progress}
	err = c.visit(ctx, broker, func(s *session) error {
		return persist(ctx, needsNewTicket, func() error { return d.fetch(ctx, s) })
	})
	switch {
	case err == nil:
		return ref.Decrypt(d.stored, d.stored)
	case isAny(err, protocol.ErrNotFound, protocol.ErrStoredMissing):
		return nil, ErrNotFound.WithCause(err)
	case errors.Is(err, protocol.ErrExpired):
		return nil, ErrExpired.WithCause(err)
	case errors.Is(err, protocol.ErrStoredCorrupt):
		return nil, ErrIntegrity.WithCause(err)
	}
	return nil, err
}

func needsNewTicket(err error) bool { return errors.Is(err, protocol.ErrDownloadTicket) }

func (c *Client) locate(ref *Ref, anyBroker bool) (string, error) {
	if ref.broker == "" {
		if len(c.config.Brokers) == 0 {
			return "", ErrNoBroker
		}
		return c.config.Brokers[0], nil
	}
	broker, err := ParseBroker(ref.broker)
	if err != nil {
		return "", invalid("its broker: %w", err)
	}
	if !anyBroker && !slices.Contains(c.config.Brokers, broker) {
		return "", ErrForeignBroker.WithCause(fmt.Errorf("it is at %.200q", broker))
	}
	return broker, nil
}

// download is one blob on its way, over however many attempts.
type download struct {
	ref      *Ref
	progress Progress
	// stored is as long as what has arrived so far.
	stored []byte
}

func (d *download) fetch(ctx context.Context, s *session) error {
	var redeemed struct {
		Download protocol.Ticket `json:"download"`
	}
	if err := s.act(ctx, protocol.Redeem, d.ref.object, &redeemed); err != nil {
		return err
	}
	target, client, err := s.follow(redeemed.Download)
	if err != nil {
		return err
	}
	return persist(ctx, mayPass, func() error { return d.get(ctx, client, target) })
}

// get asks for what is still missing.
func (d *download) get(ctx context.Context, client *http.Client, target string) error {
	t := startTransfer(ctx, d.ref.size+tagSize, d.progress)
	defer t.end()
	request, err := http.NewRequestWithContext(t.ctx, http.MethodGet, target, nil)
	if err != nil {
		return ErrBrokerRejected.WithCause(errors.Unwrap(err))
	}
	request.Header.Set("Accept-Encoding", "identity")
	if len(d.stored) > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", len(d.stored)))
	}
	response, err := t.do(client, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", len(d.stored))) {
		d.stored = d.stored[:0]
	}
	have := int64(len(d.stored))
	if response.ContentLength >= 0 && have+response.ContentLength != t.total {
		return d.ref.wrongSize(have + response.ContentLength)
	}
	if d.stored == nil {
		d.stored = make([]byte, 0, t.total+bytes.MinRead) // With that to spare, the buffer never grows.
	}
	buffer := bytes.NewBuffer(d.stored)
	_, err = buffer.ReadFrom(t.meter(io.LimitReader(response.Body, t.total-have), have))
	if d.stored = buffer.Bytes(); err != nil {
		return t.broken(err)
	}
	return nil
}
