package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
)

// statusTimeout is well inside the 10 s that Prometheus gives a scrape, so that a
// stalled store is reported as down.
const statusTimeout = 3 * time.Second

// Carrier publishes the counters of a carrier.
func (r *Registry) Carrier(stats func() carrier.Stats) { Export(r, "carrier", stats, "OpenPolls") }

// Store publishes the size, the health and the delays of a carrier's store. The
// carrier has to use the store that is returned.
func (r *Registry) Store(store carrier.Store) carrier.Store {
	if r.address == "" {
		return store
	}
	timed := &timedStore{
		Store:   store,
		commits: r.histogram("commit", "Time to store a new envelope durably, with the wait for its turn."),
		wakes:   r.histogram("wake", "Time from the start of a commit, on any replica, until a waiting poll has read it."),
	}
	r.registry.MustRegister(unchecked(timed.collectStatus))
	return timed
}

func (r *Registry) histogram(name, help string) prometheus.Histogram {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "pillar_carrier_" + name + "_seconds",
		Help:    help,
		Buckets: []float64{.0005, .001, .002, .005, .01, .02, .05, .1, .2, .5, 1, 2, 5, 10},
	})
	r.registry.MustRegister(histogram)
	return histogram
}

type timedStore struct {
	carrier.Store
	commits, wakes prometheus.Histogram
	// watched holds, for each inbox with a poll, when the latest began (a *time.Time).
	watched sync.Map
}

func (s *timedStore) Append(ctx context.Context, record carrier.Record, quota carrier.Quota) (carrier.Appended, error) {
	start := time.Now()
	appended, err := s.Store.Append(ctx, record, quota)
	if err == nil && appended.Existing == nil {
		s.commits.Observe(time.Since(start).Seconds())
	}
	return appended, err
}

func (s *timedStore) Watch(inbox keychain.UUAID) (<-chan struct{}, func()) {
	since := new(time.Now())
	s.watched.Store(inbox, since)
	woken, stop := s.Store.Watch(inbox)
	return woken, func() {
		stop()
		s.watched.CompareAndDelete(inbox, since)
	}
}

// Read times a wake by the row's seq, which is the clock of the replica that wrote
// it. A row from before the poll began woke nobody.
func (s *timedStore) Read(ctx context.Context, span carrier.Span) ([]carrier.Row, error) {
	rows, err := s.Store.Read(ctx, span)
	if since, ok := s.watched.Load(span.Inbox); ok && len(rows) > 0 {
		written := time.UnixMicro(rows[0].Seq)
		if delay := time.Since(written); delay >= 0 && written.After(*since.(*time.Time)) {
			s.wakes.Observe(delay.Seconds())
		}
	}
	return rows, err
}

var (
	storeUp        = prometheus.NewDesc("pillar_carrier_store_up", "1 if the store can take mail, else 0.", nil, nil)
	storeBytes     = prometheus.NewDesc("pillar_carrier_store_bytes", "Bytes of envelopes held, without overhead.", nil, nil)
	storeEnvelopes = prometheus.NewDesc("pillar_carrier_store_envelopes", "Envelopes held.", nil, nil)
)

func (s *timedStore) collectStatus(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	// A store may go on with a query after its caller has given up.
	healthy := make(chan carrier.StoreStatus, 1)
	go func() {
		defer close(healthy)
		if status, err := s.Status(ctx); err == nil {
			healthy <- status
		}
	}()

	up := 0.0
	select {
	case status, ok := <-healthy:
		if ok {
			up = 1
			out <- prometheus.MustNewConstMetric(storeBytes, prometheus.GaugeValue, float64(status.Bytes))
			out <- prometheus.MustNewConstMetric(storeEnvelopes, prometheus.GaugeValue, float64(status.Envelopes))
		}
	case <-ctx.Done():
	}
	out <- prometheus.MustNewConstMetric(storeUp, prometheus.GaugeValue, up)
}
