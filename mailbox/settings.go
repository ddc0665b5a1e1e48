package mailbox

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/tier"
)

// Settings is what a home remembers in settings.json.
type Settings struct {
	Carriers []CarrierSetting `json:"carriers"`
	// Brokers are the URLs of the blob brokers that the agent sends through and fetches from.
	Brokers []string `json:"brokers,omitempty"`
	// Directory is the URL of the directory that the carriers came from, if any.
	Directory string `json:"directory,omitempty"`
}

// CarrierSetting is one of a home's carriers.
type CarrierSetting struct {
	URL string `json:"url"`
	// Rung is how proven a directory said the carrier is.
	Rung tier.Rung `json:"rung,omitempty"`
}

// settingsOf checks and normalises URLs that a caller has given.
func settingsOf(carriers, brokers []string) (Settings, error) {
	s := Settings{Brokers: brokers}
	for _, url := range carriers {
		s.Carriers = append(s.Carriers, CarrierSetting{URL: url})
	}
	err := s.normalize()
	return s, err
}

// normalize spells each carrier in one way, and lists it once.
func (s *Settings) normalize() (err error) {
	var carriers []CarrierSetting
	for i, c := range s.Carriers {
		url, err := httpx.BaseURL(c.URL)
		if err != nil {
			return fmt.Errorf("carrier %d: %w", i+1, err)
		}
		if at := slices.IndexFunc(carriers, func(seen CarrierSetting) bool { return seen.URL == url }); at >= 0 {
			carriers[at].Rung = cmp.Or(c.Rung, carriers[at].Rung)
		} else {
			carriers = append(carriers, CarrierSetting{URL: url, Rung: c.Rung})
		}
	}
	s.Carriers = carriers
	s.Brokers, err = normalizeBrokers(s.Brokers)
	return err
}

// Settings returns the home's settings, which are empty at first.
func (h Home) Settings() (Settings, error) {
	var s Settings
	if err := readJSONFile(h.file(fileSettings), &s); err != nil {
		return Settings{}, err
	}
	err := s.normalize()
	return s, badFile(h.file(fileSettings), err)
}

// updateSettings stores what change makes of the settings, for agents that are
// opened from now on. A carrier that is listed twice is kept once.
func (h Home) updateSettings(change func(*Settings)) error {
	if err := h.create(); err != nil {
		return err
	}
	return rewriteJSONFile(h.file(fileSettings), func() (any, error) {
		s, err := h.Settings()
		if err != nil {
			return nil, err
		}
		change(&s)
		err = s.normalize()
		return s, err
	})
}
