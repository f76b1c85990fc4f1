package clusterapi

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
)

// unaskedEndpoints returns what the member exports where its FleetNetwork does not say. A member keeps what it has.
// A newcomer exports nodes if it is on an overlay, and its agents can.
func (m *member) unaskedEndpoints(network podnetwork.Kind) string {
	switch {
	case m.namespace != nil && memberstatus.ExportsNodes(m.namespace.Annotations):
		return memberstatus.Nodes
	case m.namespace != nil:
		return memberstatus.Pods
	case m.cluster.Annotations[annotationAdmittedEndpoints] == memberstatus.Nodes:
		return memberstatus.Nodes
	case m.agentsRan():
		return memberstatus.Pods
	case network.IsOverlay() && manifests.CanExportNodes(m.spec().Agents.Image.Tag):
		return memberstatus.Nodes
	}
	return memberstatus.Pods
}

func (s selection) exportsNodes() bool {
	return cmp.Or(s.overrides().DefaultEndpoints, s.spec().Agents.DefaultEndpoints, s.unasked) == memberstatus.Nodes
}

// declaredNetwork returns the annotations that tell the hub which addresses the member exports.
func (s selection) declaredNetwork() map[string]string {
	declared := map[string]string{
		netv1alpha1.AnnotationPodRanges:  strings.Join(s.overrides().PodRanges, ","),
		netv1alpha1.AnnotationNodeRanges: strings.Join(s.overrides().NodeRanges, ","),
		netv1alpha1.AnnotationEndpoints:  "",
	}
	if s.exportsNodes() {
		declared[netv1alpha1.AnnotationEndpoints] = memberstatus.Nodes
	}
	return declared
}

// podsRoutable never holds a member back.
func (s selection) podsRoutable(network podnetwork.Kind, others []selection) metav1.Condition {
	const routable = addonsv1alpha1.ConditionFleetPodsRoutable
	declaresOnlyPods := len(s.overrides().PodRanges) > 0 && len(s.overrides().NodeRanges) == 0
	switch {
	case s.exportsNodes() && declaresOnlyPods && network.IsOverlay():
		return conditions.False(routable, addonsv1alpha1.ReasonNodeRangesMissing, "the member exports nodes, but the hub refuses "+
			"addresses outside its podRanges; declare its nodes' subnets as nodeRanges in the FleetNetwork's spec.clusters")
	case s.exportsNodes():
		return conditions.True(routable, addonsv1alpha1.ReasonExportsNodes, "")
	case network == podnetwork.VNet:
		return conditions.True(routable, addonsv1alpha1.ReasonVNetAddresses, "")
	case network.IsOverlay():
		return conditions.False(routable, addonsv1alpha1.ReasonOverlayNetwork, "the cluster uses "+string(network)+
			", whose pod addresses are not VNet addresses, so neither other members nor Azure load balancers can reach the pods "+
			"that it exports; set defaultEndpoints to nodes in the FleetNetwork's spec.clusters")
	}
	if overlap := s.hintedOverlap(others); overlap != nil {
		return conditions.Unknown(routable, addonsv1alpha1.ReasonPodRangesMayOverlap, "going by spec.clusterNetwork, "+overlap.String()+
			"; if the pods really have other addresses, declare them as podRanges in the FleetNetwork's spec.clusters, "+
			"and otherwise set defaultEndpoints to nodes there")
	}
	return conditions.Unknown(routable, addonsv1alpha1.ReasonPodNetworkUnknown, "the Cluster's objects do not record its kind of pod network")
}

// hintedOverlap goes by cidrBlocks. CAPZ's templates give every Cluster the same, even where the pods take VNet
// addresses, so an overlap there is only worth a warning.
func (s selection) hintedOverlap(others []selection) (overlap *memberstatus.Overlap) {
	if len(s.overrides().PodRanges) > 0 {
		return nil
	}
	hint, _ := admission.ParseCIDRs(s.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks...)
	for _, other := range slices.SortedFunc(slices.Values(others), byRank) {
		theirs, _ := admission.ParseCIDRs(other.overrides().PodRanges...)
		if len(theirs) == 0 {
			theirs, _ = admission.ParseCIDRs(other.cluster.Spec.ClusterNetwork.Pods.CIDRBlocks...)
		}
		if isOtherMember := claimed(other.cluster) && other.name() != s.name(); isOtherMember {
			overlap = cmp.Or(overlap, memberstatus.Ranges{Pods: hint}.Overlap(theirs, other.name()))
		}
	}
	return overlap
}
