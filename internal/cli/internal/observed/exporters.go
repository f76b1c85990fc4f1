package observed

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
)

// Exporter returns one member's export of the service, if it has one.
func (s HubService) Exporter(member string) (Exporter, bool) {
	if i := slices.IndexFunc(s.Exporters, func(e Exporter) bool { return e.Cluster == member }); i >= 0 {
		return s.Exporters[i], true
	}
	return Exporter{}, false
}

// Merged returns the service as the hub merges it. It is empty if the hub has admitted no export.
func (s HubService) Merged() netv1alpha1.ServiceProperties {
	var admitted []merge.Export
	for _, e := range s.Exporters {
		if meta.IsStatusConditionTrue(e.Conditions, netv1alpha1.ConditionReady) {
			admitted = append(admitted, merge.Export{ServiceProperties: e.Properties, Cluster: e.Cluster, Since: e.Since, Standard: e.Standard})
		}
	}
	return merge.Merge(admitted)
}

// Allows reports whether a member may import this export's endpoints.
func (e Exporter) Allows(importer string) bool {
	return len(e.Policy.Consumers) == 0 || slices.Contains(e.Policy.Consumers, importer)
}

// MemberIsDrained reports whether the hub treats the exporter's whole cluster as drained.
func (e Exporter) MemberIsDrained() bool {
	return meta.IsStatusConditionTrue(e.Conditions, netv1alpha1.ConditionDrained)
}

// ReasonBelowMinReady means that a service has fewer ready pods than its min-ready asks for.
const ReasonBelowMinReady = "BelowMinReady"

// noteTraffic takes the traffic settings from the merged service that an importer has stored, if it has.
func (i *Import) noteTraffic(service netv1alpha1.MergedService) {
	if len(service.Clusters) == 0 {
		return
	}
	i.MinReady, i.Draining = service.MinReady, nil
	for _, exporter := range service.Clusters {
		if exporter.Draining {
			i.Draining = append(i.Draining, exporter.Cluster)
		}
	}
}
