package directory

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

const (
	// DefaultMaxSeeds is how many seeds an agent takes from a listing. Anyone can
	// enrol a seed, and each costs the agent a request for every send.
	DefaultMaxSeeds = 8

	protocol       = "UACP/1.0"
	maxListingSize = 8 << 20
	maxAgentsSize  = maxListingSize - 512<<10
)

// Reasons for which a directory cannot be read.
var (
	ErrUnreachable = &refusal.Error{Code: "directory-unreachable", Fix: "The directory did not serve this request; check its URL and your network, and try again"}
	ErrMalformed   = &refusal.Error{Code: "directory-malformed", Fix: "A directory is one JSON object of at most 8 MiB that names a carrier, seeds or agents; check the URL or the file"}
)

// Listing is a directory.json.
type Listing struct {
	// Protocol is "UACP/1.0", or "" in a hand-written file.
	Protocol string `json:"protocol"`
	// Carrier is the URL of the operator's own carrier, or "".
	Carrier string `json:"carrier,omitzero"`
	// Issuer is the key that signs the seeds' grants, or zero.
	Issuer keychain.PublicKey `json:"issuer,omitzero"`
	// Agents is the operator's address book. Each key owns its UUAID.
	Agents []keychain.Peer `json:"agents"`
	// Seeds are in rank order, best first.
	Seeds []Seed `json:"seeds"`
	// Skipped says which members and entries the reader left out, and why. Each
	// error is one printable line; past 100, the last counts the rest.
	Skipped []error `json:"-"`
}

// Seed is a seed as a directory lists it. A hand-written listing may give only
// the URL.
type Seed struct {
	URL       string             `json:"url"`
	UUAID     keychain.UUAID     `json:"uuaid,omitzero"`
	PublicKey keychain.PublicKey `json:"publicKey,omitzero"`
	Rung      tier.Rung          `json:"tier"`
	// Priority is set if the seed's rung earns priority delivery.
	Priority bool `json:"priority"`
	// Uptime is the share of the directory's probes that the seed passed.
	Uptime float64 `json:"uptime"`
	// Operator and Region are the seed's own words. Nothing vouches for them.
	Operator string `json:"operator"`
	Region   string `json:"region"`
}

// Carriers returns the URLs that an agent should use: the operator's carrier,
// then the best maxSeeds seeds. Zero means [DefaultMaxSeeds], and a negative
// number none.
func (l *Listing) Carriers(maxSeeds int) []string {
	var urls []string
	if l.Carrier != "" {
		urls = append(urls, l.Carrier)
	}
	limit := len(urls) + cmp.Or(maxSeeds, DefaultMaxSeeds)
	for _, seed := range l.Seeds {
		if len(urls) < limit && seed.URL != l.Carrier {
			urls = append(urls, seed.URL)
		}
	}
	return urls
}

// Rungs returns the rungs of the seeds among carriers, by URL, as a carrier
// client takes them.
func (l *Listing) Rungs(carriers []string) map[string]tier.Rung {
	rungs := map[string]tier.Rung{}
	for _, seed := range l.Seeds {
		if slices.Contains(carriers, seed.URL) {
			rungs[seed.URL] = seed.Rung
		}
	}
	return rungs
}

// IsURL reports whether [Load] fetches source, instead of opening it as a file.
func IsURL(source string) bool { return strings.Contains(source, "://") }

// Load reads a listing from a file or an http or https URL, as [Parse] does. A
// URL with no file extension and no query is a directory's base URL, and stands
// for the directory.json under it. No redirect is followed. client may be nil.
func Load(ctx context.Context, source string, client *http.Client) (*Listing, error) {
	if !IsURL(source) {
		data, err := userfile.Read(source, maxListingSize)
		if err != nil {
			return nil, err
		}
		return Parse(data)
	}
	target, err := url.Parse(strings.TrimSpace(source))
	if err != nil {
		return nil, ErrUnreachable.WithCause(fmt.Errorf("%.200q is not a URL", source))
	}
	if path.Ext(target.Path) == "" && target.RawQuery == "" {
		target = target.JoinPath("directory.json")
	}
	client, release := httpx.NewClient(client)
	defer release()

	data, err := httpx.Call{URL: target.String(), Limit: maxListingSize, Unreachable: ErrUnreachable}.Do(ctx, client)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}
