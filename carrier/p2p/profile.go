package p2p

import (
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

const (
	profileVersion  = "pillar-p2p-profile/1"
	profileLifetime = 24 * time.Hour
	maxProfileBytes = 4096
	// maxListed bounds a profile's addresses, and likewise its carriers.
	maxListed = 16
)

// Profile is what an agent has published about itself, verified.
type Profile struct {
	// Peer is what it takes to write to the agent. It confers no trust.
	keychain.Peer
	// Addresses are where it listens, as multiaddresses.
	Addresses []string `json:"addresses"`
	// Carriers are the URLs of those that it reads. The node contacts none of them.
	Carriers  []string  `json:"carriers"`
	IssuedAt  time.Time `json:"issuedAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// profileDocument is a profile on the wire, without its member "sig".
type profileDocument struct {
	Version   string             `json:"version"`
	UUAID     keychain.UUAID     `json:"uuaid"`
	PublicKey keychain.PublicKey `json:"publicKey"`
	Addresses []string           `json:"addresses"`
	Carriers  []string           `json:"carriers"`
	IssuedAt  string             `json:"issuedAt"`
	ExpiresAt string             `json:"expiresAt"`
}

func signProfile(id *keychain.Identity, addresses, carriers []string, now time.Time) ([]byte, error) {
	return signed.Sign(id, profileDocument{
		Version: profileVersion, UUAID: id.UUAID(), PublicKey: id.PublicKey(),
		Addresses: addresses[:min(len(addresses), maxListed)], Carriers: carriers[:min(len(carriers), maxListed)],
		IssuedAt: wiretime.Format(now), ExpiresAt: wiretime.Format(now.Add(profileLifetime)),
	}, "sig")
}

// openProfile verifies that raw is a current profile of the wanted agent.
func openProfile(raw []byte, wanted keychain.UUAID, now time.Time) (Profile, error) {
	if len(raw) > maxProfileBytes {
		return Profile{}, errBadProfile.WithDetail("too-large").WithCause(fmt.Errorf("%d bytes, and the limit is %d", len(raw), maxProfileBytes))
	}
	value, err := signed.Parse(raw)
	if err != nil {
		return Profile{}, errBadProfile.WithDetail("malformed").WithCause(err)
	}
	if version := value.Get("version"); !version.Is(profileVersion) {
		return Profile{}, errBadProfile.WithDetail("version").WithCause(errors.New(version.Describe()))
	}
	var doc profileDocument
	if err := value.Decode(&doc); err != nil {
		return Profile{}, errBadProfile.WithDetail("malformed").WithCause(err)
	}
	p, fault := doc.judge(wanted, now)
	if fault != "" {
		return Profile{}, errBadProfile.WithDetail(fault)
	}
	if err := value.Verify("sig", doc.PublicKey); err != nil {
		return Profile{}, errBadProfile.WithDetail("signature").WithCause(err)
	}
	return p, nil
}

// judge makes every check but the signature's, and names the first that fails.
func (doc profileDocument) judge(wanted keychain.UUAID, now time.Time) (p Profile, fault string) {
	issued, hasStart := wiretime.Parse(doc.IssuedAt)
	expires, hasEnd := wiretime.Parse(doc.ExpiresAt)
	switch {
	case !doc.UUAID.Valid() || !hasStart || !hasEnd || max(len(doc.Addresses), len(doc.Carriers)) > maxListed:
		return p, "malformed"
	case doc.UUAID != wanted:
		return p, "other-uuaid"
	case !doc.PublicKey.Owns(doc.UUAID):
		return p, "key-not-owner"
	case issued.Sub(now) > wiretime.MaxSkew:
		return p, "not-yet-valid"
	case expires.Sub(issued) > profileLifetime:
		return p, "lifetime"
	case now.After(expires):
		return p, "expired"
	}
	p = Profile{UUAID: doc.UUAID, PublicKey: doc.PublicKey, IssuedAt: issued, ExpiresAt: expires}
	// Entries of other forms are passed over, so that a later release can add some.
	for _, text := range doc.Addresses {
		if addr, err := parseTCP(text); err == nil {
			p.Addresses = append(p.Addresses, addr.String())
		}
	}
	for _, text := range doc.Carriers {
		if url, err := httpx.BaseURL(text); err == nil && printable.Line(url) == url {
			p.Carriers = append(p.Carriers, url)
		}
	}
	return p, ""
}
