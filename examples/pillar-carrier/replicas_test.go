package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/pgtest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func TestReplicasShareADatabaseAndReportMetrics(t *testing.T) {
	database, dir, alice := pgtest.URL(t), t.TempDir(), testkit.Identity(t, "alice")
	start := func() *testkit.Server {
		return testkit.StartServer(t, command(dir, "--db", database, "--metrics", "127.0.0.1:0"))
	}
	written, polled := start(), start()
	reader, pages := connect(t, polled, alice), make(chan *carrier.Page)
	go func() {
		page, err := reader.Fetch(t.Context(), polled.URL, carrier.Query{Wait: 30 * time.Second})
		assert.NoError(t, err)
		pages <- page
	}()
	require.Eventually(t, func() bool {
		return testkit.Metrics(t, polled.Log())["pillar_carrier_open_polls"] == 1
	}, time.Minute, 10*time.Millisecond)

	id, err := sendToSelf(t.Context(), connect(t, written, alice), alice)
	require.NoError(t, err)
	page := <-pages
	require.Len(t, page.Mail, 1)
	assert.Equal(t, id, page.Mail[0].Envelope.ID())
	_, err = connect(t, &testkit.Server{URL: written.URL + "/metrics"}, alice).Fetch(t.Context(), written.URL+"/metrics", carrier.Query{})
	assert.ErrorIs(t, err, refusal.ErrNotFound)

	assert.Subset(t, testkit.Metrics(t, written.Log()), map[string]float64{
		"pillar_carrier_accepted_total":                   1,
		"pillar_carrier_commit_seconds_count":             1,
		`pillar_carrier_refusals_total{code="not-found"}`: 1,
	})
	assert.Subset(t, testkit.Metrics(t, polled.Log()), map[string]float64{
		"pillar_carrier_accepted_total":     0,
		"pillar_carrier_wake_seconds_count": 1,
		"pillar_carrier_store_bytes":        float64(len(page.Mail[0].Raw)),
	})
	assert.NoError(t, polled.Stop())
}

func TestWrongDatabaseURLFailsInOneLineWithoutThePassword(t *testing.T) {
	_, _, server := pgtest.Behind(t, pgtest.URL(t))
	for database, cause := range map[string]string{
		"postgres://pillar:hush@" + server + "/postgres":  "password authentication failed",
		"postgress://pillar:hush@" + server + "/postgres": "begins with postgres://",
		"user=pillar password=hush":                       "begins with postgres://",
	} {
		output, err := command(t.TempDir(), "--db", database).CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), cause)
		assert.NotContains(t, string(output), "hush")
		assert.Equal(t, 1, strings.Count(string(output), "\n"), "%s", output)
	}
}
