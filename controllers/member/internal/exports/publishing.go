package exports

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/policy"
)

// WantsNodes reports whether the service is to be exported through its nodes.
func (e Export) WantsNodes() bool {
	return e.Spec != nil && e.Spec.Endpoints == netv1alpha1.EndpointsNodes
}

// NeedsCompanion is WantsNodes for a Service that can have node ports.
func (e Export) NeedsCompanion() bool { return e.WantsNodes() && !isHeadless(e.Service) }

// IsAdmitted reports whether the hub admits the export or, while it has not answered, did so before.
func (e Export) IsAdmitted() bool {
	if e.HubHasAnswered() {
		return meta.IsStatusConditionTrue(e.Record.Status.Conditions, netv1alpha1.ConditionReady)
	}
	return e.WasServed()
}

// IgnoredNodePorts says why some of the pinned node ports have no effect, or returns "".
func (e Export) IgnoredNodePorts() string {
	const key = netv1alpha1.AnnotationNodePorts
	if len(e.PinnedNodePorts) > 0 && e.Spec != nil && !e.WantsNodes() {
		return fmt.Sprintf("annotation %s has no effect on an export of pods", key)
	}
	for _, number := range slices.Sorted(maps.Keys(e.PinnedNodePorts)) {
		if e.Spec != nil && !slices.ContainsFunc(e.Ports, func(port netv1alpha1.ServicePort) bool { return port.Port == number }) {
			return fmt.Sprintf("annotation %s names port %d, which the Service does not have", key, number)
		}
	}
	return ""
}

// HeadlessProblem says why an export of nodes has no endpoints, if its Service is headless.
func (e Export) HeadlessProblem() *conditions.Problem {
	if !e.WantsNodes() || !isHeadless(e.Service) {
		return nil
	}
	return conditions.Problemf(netv1alpha1.ReasonHeadlessService, "this cluster exports nodes, but %s", headlessRemedy)
}

const headlessRemedy = "a headless Service's clients call pods' own addresses, which no node port stands for; " +
	"give the Service a cluster IP, or set " + netv1alpha1.AnnotationEndpoints + ": pods if other clusters can reach its pods"

// withEndpointKind fills in the member's default. A headless Service that asks for nodes keeps its last good value.
func (in Input) withEndpointKind(p, lastGood policy.Policy) (policy.Policy, *conditions.Problem) {
	if p.Endpoints == netv1alpha1.EndpointsNodes && isHeadless(in.Service) {
		p.Endpoints = lastGood.Endpoints
		return p, ineligible(in.Key, "its ServiceExport asks for nodes, but "+headlessRemedy)
	}
	p.Endpoints = cmp.Or(p.Endpoints, in.DefaultEndpoints)
	return p, nil
}

// Publishing is the kinds of endpoint that an export has for other clusters and for load balancers.
type Publishing struct {
	Pods, Nodes bool
	// Awaited is set during a switch, when it has both. It says what keeps the former kind published.
	Awaited string
}

// Published is what there is of an export's endpoints.
type Published struct {
	// Records are on the hub. They are unknown unless the member is connected.
	Records              []*netv1alpha1.EndpointSliceExport
	NodePortsOpen        bool
	ServiceHasSomeSlices bool
	// OnOverlay is true if this cluster knows that nobody outside it can reach its pods.
	OnOverlay bool
}

// IsNodeRecord reports whether this member made a record for nodes.
func IsNodeRecord(record *netv1alpha1.EndpointSliceExport) bool {
	return names.IsNodeSlice(record.Spec.EndpointSliceReference.Name)
}

// Publishing keeps an export's former kind of endpoint until the hub has handed the new kind to every importer.
func (e Export) Publishing(have Published) Publishing {
	if e.Spec == nil {
		return Publishing{Pods: e.NoLastGoodSpec && !have.NodePortsOpen, Nodes: e.NoLastGoodSpec && have.NodePortsOpen}
	}
	nodes := e.WantsNodes()
	settled, shown := Publishing{Pods: !nodes, Nodes: nodes}, e.shown(netv1alpha1.ConditionSwitching)
	switching := func(awaited string) Publishing { return Publishing{Pods: true, Nodes: true, Awaited: awaited} }
	if !e.Connected {
		if shown != nil {
			return switching(shown.Message)
		}
		settled.Pods = settled.Pods || !have.NodePortsOpen // This cluster's own load balancers may have only them.
		return settled
	}

	var former, current []*netv1alpha1.EndpointSliceExport
	for _, record := range have.Records {
		if IsNodeRecord(record) == nodes {
			current = append(current, record)
		} else if record.DeletionTimestamp == nil {
			former = append(former, record)
		}
	}
	// The condition outlives a hub that loses the records.
	if len(former) == 0 && shown == nil {
		return settled
	}
	hubDropsKind := slices.ContainsFunc(current, func(r *netv1alpha1.EndpointSliceExport) bool { return r.Spec.Nodes != nodes })
	const stillPublished = "the former endpoints stay published until "
	switch {
	case nodes && isHeadless(e.Service):
		return switching(stillPublished + "the Service has a cluster IP, or the export says pods")
	case !nodes && have.OnOverlay:
		return switching(stillPublished + "the export says nodes again, since no other cluster can reach pods on this one's overlay; " +
			"to export pods all the same, delete the ServiceExport and create it again")
	case nodes && !have.NodePortsOpen:
		return switching(stillPublished + "the node ports are open")
	case len(current) == 0 && (nodes || have.ServiceHasSomeSlices):
		return switching(stillPublished + "the hub has the new ones")
	case !e.HubHasAnswered() || e.Record.Spec.Endpoints != e.Spec.Endpoints && !hubDropsKind:
		return switching(stillPublished + "the hub has answered")
	}
	if held := meta.FindStatusCondition(e.Record.Status.Conditions, netv1alpha1.ConditionSwitching); held != nil {
		return switching(stillPublished + held.Message)
	}
	return settled
}

// ShowsSwitch reports whether the ServiceExport's status says that a switch is under way.
func (e Export) ShowsSwitch() bool { return e.shown(netv1alpha1.ConditionSwitching) != nil }
