package endpointsliceimport

import (
	"errors"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
)

var (
	propagation = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "fleetnet_propagation_seconds",
		Help:    "From an exporter seeing a slice change until this cluster's copy has it. It includes any skew between the two clocks.",
		Buckets: prometheus.ExponentialBuckets(0.001, 2, 17),
	})
	importedEndpoints = prometheus.NewDesc("fleetnet_imported_endpoints", "Endpoints in this cluster's imported slices.",
		[]string{"source_cluster", "ready"}, nil)
)

func registerMetrics(member *state.Cluster, elected <-chan struct{}) error {
	count := prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		select {
		case <-elected:
		default:
			return // Only the leader reports, so that sums are right.
		}
		type series struct {
			cluster string
			ready   bool
		}
		counts := map[series]float64{}
		for _, slice := range member.Slices.All() {
			// This cluster's own nodes stand for pods that are counted already.
			if imports.IsOurs(slice) && slice.Labels[netv1alpha1.LabelOnlyFor] != string(netv1alpha1.AudienceLoadBalancer) {
				for _, endpoint := range slice.Endpoints {
					counts[series{imports.SourceOf(slice), records.Ready(endpoint.Conditions)}]++
				}
			}
		}
		for s, count := range counts {
			out <- prometheus.MustNewConstMetric(importedEndpoints, prometheus.GaugeValue, count, s.cluster, strconv.FormatBool(s.ready))
		}
	})
	return errors.Join(metrics.Registry.Register(propagation), metrics.Registry.Register(count))
}
