package hub

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetnet/fleetnet/controllers/hub/internal/catalog"
)

var (
	memberStale = prometheus.NewDesc("fleetnet_member_stale",
		"1 for a member that the hub no longer hears from, else 0.", []string{"member"}, nil)
	memberDrained  = prometheus.NewDesc("fleetnet_member_drained", "1 for a member that is drained, else 0.", []string{"member"}, nil)
	majoritySilent = prometheus.NewDesc("fleetnet_hub_majority_silent",
		"1 while more than half of the members are silent, so that the hub is slow to make any stale.", nil, nil)
	servicesServed     = prometheus.NewDesc("fleetnet_services", "Services with at least one admitted export.", nil, nil)
	servicesInConflict = prometheus.NewDesc("fleetnet_services_in_conflict", "Services whose exporters disagree.", nil, nil)
	exportsRefused     = prometheus.NewDesc("fleetnet_exports_refused", "Exports that the hub does not serve.", nil, nil)
)

// collector works its figures out at each scrape. Only the leader reports, so that sums are right.
type collector struct {
	catalog *catalog.Catalog
	elected <-chan struct{}
}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{memberStale, memberDrained, majoritySilent, servicesServed, servicesInConflict, exportsRefused} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	select {
	case <-c.elected:
	default:
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, member := range c.catalog.Members.All() {
		gauge(memberStale, oneIf(member.Stale), member.Name)
		gauge(memberDrained, oneIf(member.Draining), member.Name)
	}
	gauge(majoritySilent, oneIf(c.catalog.Members.MajoritySilent()))

	var served, conflicted, refused float64
	for key := range sets.New(c.catalog.Services()...) {
		service := c.catalog.Service(key)
		served += oneIf(len(service.Admitted) > 0)
		conflicted += oneIf(len(service.Conflicts()) > 0)
		refused += float64(len(service.Refused))
	}
	gauge(servicesServed, served)
	gauge(servicesInConflict, conflicted)
	gauge(exportsRefused, refused)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
