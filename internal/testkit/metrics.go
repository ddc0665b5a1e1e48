package testkit

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var servingMetrics = regexp.MustCompile(`msg="serving metrics" url=(\S+)`)

// Metrics scrapes a command that was given --metrics, at the address in its log. The
// keys are names with their labels, as in `pillar_carrier_refusals_total{code="busy"}`.
func Metrics(tb testing.TB, log string) map[string]float64 {
	tb.Helper()
	match := servingMetrics.FindStringSubmatch(log)
	require.NotNil(tb, match, "no metrics are served:\n%s", log)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get(match[1])
	require.NoError(tb, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(tb, err)
	require.Equal(tb, http.StatusOK, reply.StatusCode, "%s", body)

	values := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		if gap := strings.LastIndexByte(line, ' '); line[0] != '#' {
			values[line[:gap]], err = strconv.ParseFloat(strings.TrimSpace(line[gap:]), 64)
			require.NoError(tb, err)
		}
	}
	return values
}
