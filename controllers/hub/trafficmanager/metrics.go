package trafficmanager

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

var (
	profileCount = prometheus.NewDesc("fleetnet_traffic_manager_profiles",
		"TrafficManagerProfiles, by the status of their Programmed condition.", []string{"status"}, nil)
	backendCount = prometheus.NewDesc("fleetnet_traffic_manager_backends",
		"TrafficManagerBackends, by the status of their Accepted condition.", []string{"status"}, nil)
	endpointCount = prometheus.NewDesc("fleetnet_traffic_manager_endpoints",
		"The backends' endpoints in Azure, by state: serving, failing or disabled.", []string{"state"}, nil)
)

// collector counts at each scrape. Only the leader reports, so that sums are right.
type collector struct {
	*hub
	elected <-chan struct{}
}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{profileCount, backendCount, endpointCount} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	select {
	case <-c.elected:
	default:
		return
	}
	programmed, accepted, states := map[string]float64{}, map[string]float64{}, map[string]float64{}
	for _, p := range c.profiles.All() {
		programmed[statusOf(p.Status.Conditions, netv1beta1.ConditionProgrammed)]++
	}
	for _, b := range c.backends.All() {
		accepted[statusOf(b.Status.Conditions, netv1beta1.ConditionAccepted)]++
		for _, e := range b.Status.Endpoints {
			states[stateOf(e)]++
		}
	}
	for _, status := range []string{"True", "False", "Unknown"} {
		out <- prometheus.MustNewConstMetric(profileCount, prometheus.GaugeValue, programmed[status], status)
		out <- prometheus.MustNewConstMetric(backendCount, prometheus.GaugeValue, accepted[status], status)
	}
	for _, state := range []string{"serving", "failing", "disabled"} {
		out <- prometheus.MustNewConstMetric(endpointCount, prometheus.GaugeValue, states[state], state)
	}
}

func statusOf(list []metav1.Condition, conditionType string) string {
	if condition := meta.FindStatusCondition(list, conditionType); condition != nil {
		return string(condition.Status)
	}
	return string(metav1.ConditionUnknown)
}

func stateOf(e netv1beta1.TrafficManagerEndpoint) string {
	switch {
	case e.Disabled:
		return "disabled"
	case tm.FailsProbes(e.MonitorStatus):
		return "failing"
	}
	return "serving"
}
