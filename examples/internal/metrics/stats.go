package metrics

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Export publishes each field of a service's Stats struct. Those named in gauges
// become pillar_<service>_<field>, and the rest counters that end in _total. A map
// gets a label: the name of its key's type, or "code" for a plain string.
//
// It panics if a gauge is no field, or a field is neither a number nor a map of them.
func Export[Stats any](r *Registry, service string, snapshot func() Stats, gauges ...string) {
	stats := reflect.TypeFor[Stats]()
	for _, gauge := range gauges {
		if _, ok := stats.FieldByName(gauge); !ok {
			panic(fmt.Sprintf("metrics: %s has no field %s", stats, gauge))
		}
	}
	var all []series
	for field := range stats.Fields() {
		all = append(all, newSeries(service, stats, field, slices.Contains(gauges, field.Name)))
	}
	r.registry.MustRegister(unchecked(func(out chan<- prometheus.Metric) {
		values := reflect.ValueOf(snapshot())
		for i, s := range all {
			s.collect(out, values.Field(i))
		}
	}))
}

// unchecked is a collector that is not run when it is registered.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)             {}
func (collect unchecked) Collect(out chan<- prometheus.Metric) { collect(out) }

type series struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

var (
	wordBreak = regexp.MustCompile(`([a-z])([A-Z])`)
	float     = reflect.TypeFor[float64]()
)

func snakeCase(name string) string {
	return strings.ToLower(wordBreak.ReplaceAllString(name, "${1}_$2"))
}

func newSeries(service string, stats reflect.Type, field reflect.StructField, gauge bool) series {
	name, kind := prometheus.BuildFQName("pillar", service, snakeCase(field.Name)), prometheus.GaugeValue
	if !gauge {
		name, kind = name+"_total", prometheus.CounterValue
	}
	var labels []string
	number := field.Type
	if number.Kind() == reflect.Map {
		labels = []string{"code"}
		if key := number.Key(); key.PkgPath() != "" {
			labels = []string{snakeCase(key.Name())}
		}
		number = number.Elem()
	}
	if !number.ConvertibleTo(float) {
		panic(fmt.Sprintf("metrics: %s.%s is not a number", stats, field.Name))
	}
	return series{prometheus.NewDesc(name, fmt.Sprintf("See %s.%s.", stats, field.Name), labels, nil), kind}
}

func (s series) collect(out chan<- prometheus.Metric, value reflect.Value) {
	if value.Kind() != reflect.Map {
		out <- prometheus.MustNewConstMetric(s.desc, s.kind, value.Convert(float).Float())
		return
	}
	for key, count := range value.Seq2() {
		out <- prometheus.MustNewConstMetric(s.desc, s.kind, count.Convert(float).Float(), fmt.Sprint(key))
	}
}
