package clusterapi

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// taker has a member name, and the ranges that go with it.
type taker struct {
	// cluster is the zero key for a member that did not join through a Cluster.
	cluster client.ObjectKey
	name    string
	ranges  []netip.Prefix
}

// reservation is the name and the ranges that a Cluster asks for.
type reservation struct {
	cluster client.ObjectKey
	name    string
	ranges  memberstatus.Ranges
}

func (s selection) reservation() reservation {
	ranges, _ := memberstatus.ExclusiveRanges(s.declaredNetwork()) // The API server has checked them.
	return reservation{cluster: s.key(), name: s.name(), ranges: ranges}
}

// admit says why a Cluster may not have its name and ranges, or returns nil. What a Namespace records is taken.
// The rest goes first to Clusters that were members on the hub that they moved from, and then by age.
func admit(candidate selection, others []selection, namespaces []corev1.Namespace) error {
	var taken []taker
	for _, namespace := range namespaces {
		name, _ := names.Member(namespace.Name)
		taken = append(taken, taker{cluster: owner(&namespace), name: name, ranges: memberstatus.HeldRanges(&namespace)})
	}
	own := candidate.reservation()
	for _, other := range slices.SortedFunc(slices.Values(others), byRank) {
		if claimed(other.cluster) {
			other = other.asAdmitted()
		}
		theirs := other.reservation()
		if theirs.cluster != own.cluster && other.wanted() && byRank(other, candidate) < 0 && theirs.conflictWith(taken) == nil {
			taken = append(taken, taker{cluster: theirs.cluster, name: theirs.name, ranges: theirs.ranges.All()})
		}
	}
	return own.conflictWith(taken)
}

func byRank(a, b selection) int {
	switch {
	case claimed(a.cluster) == claimed(b.cluster):
		return byAge(a.cluster, b.cluster)
	case claimed(a.cluster):
		return -1
	}
	return 1
}

func (r reservation) conflictWith(taken []taker) error {
	const remedy = "in the FleetNetwork's spec.clusters"
	if len(validation.IsDNS1123Label(names.MemberNamespace(r.name))) > 0 {
		return conditions.Problemf(addonsv1alpha1.ReasonInvalidSettings,
			"%s cannot be a member's name, which has at most 50 lower-case letters, digits and hyphens; set a memberName %s", r.name, remedy)
	}
	var overlap *memberstatus.Overlap
	for _, other := range taken {
		switch {
		case other.cluster == r.cluster:
		case other.name == r.name:
			holder := "Cluster " + other.cluster.String()
			if other.cluster.Name == "" {
				holder = "a member that did not join through a Cluster"
			}
			return conditions.Problemf(addonsv1alpha1.ReasonNameConflict,
				"the member name %s belongs to %s (namespace %s); set another memberName %s", r.name, holder, names.MemberNamespace(r.name), remedy)
		default:
			overlap = cmp.Or(overlap, r.ranges.Overlap(other.ranges, other.name))
		}
	}
	if overlap != nil {
		return conditions.Problemf(addonsv1alpha1.ReasonPodRangeConflict, "%s", overlap.WithRemedy(memberstatus.RangeSettings{
			PodRanges: "the podRanges " + remedy, NodeRanges: "the nodeRanges " + remedy,
			ExportNodes: "set defaultEndpoints to nodes there, and declare nodeRanges",
		}))
	}
	return nil
}
