package importslices

import (
	"slices"
	"strconv"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
)

// ownAudiences says what this cluster's load balancers get of its own export. Its own calls always go to its pods.
type ownAudiences struct {
	podsForClusterOnly bool
	// nodes go by the name of their record, and are for load balancers only.
	nodes map[string]Source
}

func (o ownAudiences) audienceOf(own Source) netv1alpha1.Audience {
	switch {
	case own.nodes:
		return netv1alpha1.AudienceLoadBalancer
	case o.podsForClusterOnly:
		return netv1alpha1.AudienceCluster
	}
	return ""
}

// podsBehind counts the ready pods behind a record's nodes.
func podsBehind(spec *netv1alpha1.EndpointSliceSpec) (pods int) {
	for _, node := range spec.Endpoints {
		if records.Ready(node.Conditions) {
			pods += int(max(node.ReadyPods, 1))
		}
	}
	return pods
}

// Describe notes on a local slice that its endpoints are nodes, if they are, so that their pods can be counted while the hub is away.
func (s Source) Describe(slice *metav1.ObjectMeta) {
	if s.nodes {
		metav1.SetMetaDataLabel(slice, netv1alpha1.LabelEndpoints, string(netv1alpha1.EndpointsNodes))
		metav1.SetMetaDataAnnotation(slice, netv1alpha1.AnnotationReadyPods, strconv.Itoa(s.readyPods()))
	}
}

// described reads what Describe wrote.
func described(slice *discoveryv1.EndpointSlice) (nodes bool, pods int) {
	pods, _ = strconv.Atoi(slice.Annotations[netv1alpha1.AnnotationReadyPods]) // If it was edited, each node counts as one.
	return slice.Labels[netv1alpha1.LabelEndpoints] == string(netv1alpha1.EndpointsNodes), pods
}

// awaitsOtherKind reports whether a slice that its exporter has withdrawn in a switch must stay, because the hub's record of the new kind
// is not believed yet, and the copy that stands in for it has nothing to call.
func (s Sources) awaitsOtherKind(existing *discoveryv1.EndpointSlice) bool {
	cluster, record := OriginOf(existing)
	wereNodes, _ := described(existing)
	_, isStillExported := s.ByRecord[record]
	return !isStillExported && slices.ContainsFunc(s.delivered, func(other *netv1alpha1.EndpointSliceImport) bool {
		source := s.ByRecord[other.Name]
		isOtherKind := source.Cluster == cluster && other.Spec.Nodes != wereNodes
		return isOtherKind && source.isCopy && !hasReady(source.Endpoints) && podsBehind(&other.Spec) > 0
	})
}

func (s Source) readyPods() int {
	ready := countReady(s.Endpoints)
	if s.nodes && ready > 0 {
		return max(s.podsBehind, ready)
	}
	return ready
}

func countReady(endpoints []discoveryv1.Endpoint) (ready int) {
	for _, endpoint := range endpoints {
		if records.Ready(endpoint.Conditions) {
			ready++
		}
	}
	return ready
}
