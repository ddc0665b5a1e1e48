package vda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/keychain"
)

const maxProofSize = 1 << 20

// Observation is what an [Instrument] found.
type Observation struct {
	Verdict Verdict
	// Reason is published in the attestation, cut to 512 printable bytes.
	Reason string
	// Evidence is the hash of what the instrument judged by, if it has one.
	Evidence Hash
}

func blind(reason string) Observation { return Observation{Verdict: InstrumentBlind, Reason: reason} }

// Instrument judges a claim of its own kind, in normal form. [ErrBadProof] ends
// [Verifier.Attest] with nothing signed. Any other error is an outage: it is logged,
// and the verdict is [Pending].
type Instrument func(ctx context.Context, claim Claim, proof []byte) (Observation, error)

// VerifierConfig describes a [Verifier].
type VerifierConfig struct {
	// Identity signs. Required.
	Identity *keychain.Identity
	// Rails answer for transfers, one for each network. On any other network the
	// verifier is blind.
	Rails []escrow.Observer
	// Issuers holds the key of each issuer of fiat settlements, by name. To any
	// other issuer the verifier is blind.
	Issuers map[string]keychain.PublicKey
	// HTTPClient fetches media. The default reaches only public addresses, over
	// HTTPS; a client that you give is not guarded. Neither follows a redirect.
	HTTPClient *http.Client
	// MaxMediaSize bounds a fetch. The default is 64 MiB.
	MaxMediaSize int64
	// Timeout bounds each observation. The default is 1 minute.
	Timeout time.Duration
	// Instruments replace the built-in ones for their kinds.
	Instruments map[Kind]Instrument
	// Logger is told the cause of each outage, which an attestation leaves out. The
	// default is silent.
	Logger *slog.Logger
}

// Verifier observes claims and signs what it finds. It is safe for concurrent use,
// and holds nothing that needs closing.
type Verifier struct {
	identity    *keychain.Identity
	rails       rails
	instruments map[Kind]Instrument
	timeout     time.Duration
	log         *slog.Logger
}

// NewVerifier returns a verifier. It makes no request.
func NewVerifier(cfg VerifierConfig) (*Verifier, error) {
	if cfg.Identity == nil || cfg.MaxMediaSize < 0 || cfg.Timeout < 0 {
		return nil, errors.New("vda: a verifier needs an Identity, and no negative limit")
	}
	// Both are looked up by the names in claims, so they are spelled as those are.
	var s speller
	networks, trusted := rails{}, issuers{}
	for _, rail := range cfg.Rails {
		name := s.network(rail.Network())
		if networks[name] != nil {
			s.refuse("Rails", "two serve the network %s", name)
		}
		networks[name] = rail
	}
	for name, key := range cfg.Issuers {
		name = s.text("issuer", fold(name))
		if _, twice := trusted[name]; twice {
			s.refuse("Issuers", "%q is named twice", name)
		}
		trusted[name] = key
	}
	if s.fault != nil {
		return nil, fmt.Errorf("vda: %w", s.fault)
	}
	fetcher := mediaFetcher{client: cfg.HTTPClient, limit: cmp.Or(cfg.MaxMediaSize, 64<<20)}

	instruments := map[Kind]Instrument{
		KindTransfer:          instrumentOf(networks.observe),
		KindDataDelivery:      instrumentOf(observeData),
		KindMessageDelivery:   instrumentOf(observeMessage),
		KindMediaAvailability: instrumentOf(fetcher.observe),
		KindFiatSettlement:    instrumentOf(trusted.observe),
	}
	maps.Copy(instruments, cfg.Instruments)
	return &Verifier{
		identity: cfg.Identity, rails: networks, instruments: instruments,
		timeout: cmp.Or(cfg.Timeout, time.Minute), log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
	}, nil
}

func instrumentOf[C Claim](observe func(context.Context, C, []byte) (Observation, error)) Instrument {
	return func(ctx context.Context, claim Claim, proof []byte) (Observation, error) {
		return observe(ctx, claim.(C), proof)
	}
}

// Attest observes claim and signs the verdict, whichever it is. Transfers and media
// need no proof; the other kinds are [Pending] without one.
//
// A proof that is forged or is about something else gives [ErrBadProof] rather than
// [Failed]: else anyone could have a true claim attested as false.
func (v *Verifier) Attest(ctx context.Context, claim Claim, proof []byte) (*Attestation, error) {
	claim, err := Normalise(claim)
	if transfer, ok := claim.(Transfer); ok {
		claim, err = Normalise(v.rails.respell(transfer))
	}
	if err != nil {
		return nil, err
	}
	found, err := v.observe(ctx, claim, proof)
	if err != nil {
		return nil, err
	}
	return signAttestation(v.identity, claim, found)
}

func (v *Verifier) observe(ctx context.Context, claim Claim, proof []byte) (Observation, error) {
	instrument := v.instruments[claim.Kind()]
	if instrument == nil {
		return Observation{Verdict: Unsupported, Reason: "the verifier has no instrument for this kind"}, nil
	}
	bounded, cancel := context.WithTimeout(ctx, v.timeout)
	defer cancel()

	found, err := instrument(bounded, claim, proof)
	switch {
	case err == nil || errors.Is(err, ErrBadProof):
		return found, err
	case ctx.Err() != nil:
		return found, ctx.Err()
	}
	// The error may name the verifier's own hosts, so it is not published.
	v.log.Warn("the claim is pending", "kind", claim.Kind(), "error", err)
	return Observation{Verdict: Pending, Reason: "the source has no final answer yet, or is out of reach"}, nil
}
