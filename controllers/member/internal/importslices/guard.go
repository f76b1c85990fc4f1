package importslices

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/overlap"
	"github.com/fleetnet/fleetnet/internal/text"
)

// guarded leaves out the endpoints of other clusters whose addresses are this cluster's own. Traffic policy then passes over them.
func (s Sources) guarded(guard overlap.Guard) Sources {
	s.guard = guard
	for record, source := range s.ByRecord {
		if source.Cluster != s.Importer {
			s.ByRecord[record] = source.guarded(guard)
		}
	}
	return s
}

func (s Source) guarded(guard overlap.Guard) Source {
	isOwn := func(endpoint discoveryv1.Endpoint) bool { return guard.Holder(endpoint.Addresses).IsValid() }
	if guard.IsEmpty() || !slices.ContainsFunc(s.Endpoints, isOwn) {
		return s
	}
	readyBefore := countReady(s.Endpoints)
	s.Endpoints, s.lostEndpoints = slices.DeleteFunc(slices.Clone(s.Endpoints), isOwn), true
	// A copy does not say which of its nodes had the pods.
	s.podsBehind = s.podsBehind * countReady(s.Endpoints) / max(readyBefore, 1)
	return s
}

// Overlap is what the guard leaves out of an import.
type Overlap struct {
	// Problem is nil if it leaves out nothing.
	Problem *conditions.Problem
	// Total is true if it leaves nothing to call.
	Total bool
}

// Overlap is FindOverlap, and quicker where there is none.
func (s Sources) Overlap() Overlap {
	for _, source := range s.ByRecord {
		if source.lostEndpoints {
			return findOverlap(s.guard, s.Service, s.Importer, s.delivered)
		}
	}
	return Overlap{}
}

// FindOverlap looks at the records that the hub has delivered.
func FindOverlap(member *state.Cluster, i state.Import) Overlap {
	self := member.Link.Member()
	return findOverlap(member.Guard(i.Service.OwnPodRanges), i.Service, self, remoteRecords(i, self))
}

func findOverlap(
	guard overlap.Guard, service netv1alpha1.MergedService, importer string, delivered []*netv1alpha1.EndpointSliceImport,
) Overlap {
	// The lowest range stands for all, so that the message outlasts most changes of pods.
	lowest, someLeft := map[string]netip.Prefix{}, hubrecovery.IndexOfCluster(service, importer) >= 0
	for _, record := range delivered {
		cluster := record.Spec.EndpointSliceReference.ClusterID
		if guard.IsEmpty() || cluster == importer || hubrecovery.IndexOfCluster(service, cluster) < 0 {
			continue
		}
		for _, endpoint := range record.Spec.Endpoints {
			if holder := guard.Holder(endpoint.Addresses); !holder.IsValid() {
				someLeft = true
			} else if known := lowest[cluster]; !known.IsValid() || holder.Addr().Less(known.Addr()) {
				lowest[cluster] = holder
			}
		}
	}
	if len(lowest) == 0 {
		return Overlap{}
	}

	var described []string
	remedy := fmt.Sprintf("give the ServiceExport there the annotation %s: nodes", netv1alpha1.AnnotationEndpoints)
	for _, cluster := range slices.Sorted(maps.Keys(lowest)) {
		where := "in this cluster's pod range " + lowest[cluster].String()
		if lowest[cluster].IsSingleIP() {
			where = "at the address of this cluster's node " + lowest[cluster].Addr().String()
		}
		described = append(described, fmt.Sprintf("%s has endpoints %s", cluster, where))
		if exportsNodes := service.Clusters[hubrecovery.IndexOfCluster(service, cluster)].Endpoints != ""; exportsNodes {
			remedy = "export nodes, from a network whose addresses this cluster does not use"
		}
	}
	effect := "they are left out"
	if !someLeft {
		effect += ", and no other is left"
	}
	return Overlap{Total: !someLeft, Problem: conditions.Problemf(netv1alpha1.ReasonPodRangeOverlap,
		"%s; a call to them would never leave this cluster, so %s; %s", text.Few(described, 5), effect, remedy)}
}
