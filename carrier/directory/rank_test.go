package directory

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

func TestAListingThatIsTooLongKeepsItsBestSeeds(t *testing.T) {
	start, err := listingStart(ServerConfig{Identity: testkit.Identity(t, "issuer")})
	require.NoError(t, err)
	seeds := make([]Status, 30_000)
	for i := range seeds {
		seeds[i] = Status{Listed: true, URL: fmt.Sprintf("https://%d.test/%s", i, strings.Repeat("x", 230))}
	}
	end, err := listingEnd(seeds, maxListingSize-len(start))
	require.NoError(t, err)
	listing, err := Parse(append(start, end...))
	require.NoError(t, err)
	require.Equal(t, []string{seeds[0].URL, seeds[1].URL}, listing.Carriers(2))
}

// keptWrites holds on to what it is given, as a slow reader's connection does.
type keptWrites struct {
	*httptest.ResponseRecorder
	// sizes has each piece of memory once.
	sizes map[*byte]int
}

func (w keptWrites) Write(data []byte) (int, error) {
	w.sizes[&data[0]] = len(data)
	return len(data), nil
}

func TestEditionsOfAListingShareTheAddressBook(t *testing.T) {
	id := testkit.Identity(t, "issuer")
	s, err := NewServer(ServerConfig{Path: ":memory:", Identity: id, Agents: slices.Repeat([]keychain.Peer{id.Peer()}, 100)})
	require.NoError(t, err)
	defer s.Close()

	sizes := map[*byte]int{}
	for range 10 {
		s.changes.Add(1)
		s.ServeHTTP(keptWrites{httptest.NewRecorder(), sizes}, httptest.NewRequest(http.MethodGet, "/directory.json", nil))
	}
	held := 0
	for _, size := range sizes {
		held += size
	}
	require.InDelta(t, len(s.listingStart), held, 100)
}
