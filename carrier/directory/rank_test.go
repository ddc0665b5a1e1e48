package directory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
)

func TestAListingThatIsTooLongKeepsItsBestSeeds(t *testing.T) {
	s := &Server{config: ServerConfig{Identity: testkit.Identity(t, "issuer")}}
	seeds := make([]Status, 30_000)
	for i := range seeds {
		seeds[i] = Status{Listed: true, URL: fmt.Sprintf("https://%d.test/%s", i, strings.Repeat("x", 230))}
	}
	document, err := s.listing(seeds)
	require.NoError(t, err)
	listing, err := Parse(document)
	require.NoError(t, err)
	require.Equal(t, []string{seeds[0].URL, seeds[1].URL}, listing.Carriers(2))
}
