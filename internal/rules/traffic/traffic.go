// Package traffic decides which exporters of a service get an importer's calls.
package traffic

import (
	"cmp"
	"math"
	"slices"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

type exporter = netv1alpha1.ClusterStatus

// Assign returns the role of each exporter's endpoints in one importer. Ready
// counts each exporter's ready pods. An exporter that is missing from the result is withdrawn.
func Assign(service netv1alpha1.MergedService, importer string, ready map[string]int) map[string]netv1alpha1.Traffic {
	roles := assign(service, importer, ready)
	if !slices.ContainsFunc(service.Clusters, func(c exporter) bool { return c.Draining }) {
		return roles
	}
	// Load balancers fall back on a drained member's pods, but never on a standby's. A drain must not make the one of the other.
	for cluster, role := range assign(withoutDrains(service), importer, ready) {
		if role == netv1alpha1.TrafficStandby && roles[cluster] == netv1alpha1.TrafficDrained {
			roles[cluster] = role
		}
	}
	return roles
}

func withoutDrains(service netv1alpha1.MergedService) netv1alpha1.MergedService {
	service.Clusters = slices.Clone(service.Clusters)
	for i, c := range service.Clusters {
		service.Clusters[i] = Undrained(c)
	}
	return service
}

// Undrained returns an exporter as it would be if its cluster were not drained.
func Undrained(c netv1alpha1.ClusterStatus) netv1alpha1.ClusterStatus {
	if c.Draining {
		c.Draining, c.Priority, c.UndrainedPriority = false, c.UndrainedPriority, 0
	}
	return c
}

func assign(service netv1alpha1.MergedService, importer string, ready map[string]int) map[string]netv1alpha1.Traffic {
	// Clients of a headless service choose pods themselves, and must see them all.
	headless := service.Type == netv1alpha1.Headless
	canServe := func(c exporter) bool { return ready[c.Cluster] > 0 && (headless || !c.Drained) }

	// A stale cluster may only have lost its link to the hub, so it stays
	// unless another is known to be able to take over.
	clusters := service.Clusters
	if slices.ContainsFunc(clusters, func(c exporter) bool { return !c.Stale && canServe(c) }) {
		clusters = slices.DeleteFunc(slices.Clone(clusters), func(c exporter) bool { return c.Stale })
	}
	drainsHold := slices.ContainsFunc(clusters, func(c exporter) bool { return !c.Draining && canServe(c) })
	isDrained := func(c exporter) bool { return c.Drained && !headless || c.Draining && drainsHold }

	// Drained members all have the same Priority, and keep their own order behind it.
	rankOf := func(c exporter) rank {
		return rank{c.Priority + c.UndrainedPriority, distance(service.Affinity, importer, c)}
	}
	inLine := slices.DeleteFunc(slices.Clone(clusters), isDrained)
	slices.SortFunc(inLine, func(a, b exporter) int { return rankOf(a).compare(rankOf(b)) })
	// With too few ready pods all stay active. With none, pods that still serve as they terminate are then used.
	lastNeeded, pods := rank{math.MaxInt32, math.MaxInt}, 0
	for _, c := range inLine {
		if pods += ready[c.Cluster]; pods >= MinReady(service) {
			lastNeeded = rankOf(c)
			break
		}
	}

	roles := make(map[string]netv1alpha1.Traffic, len(clusters))
	for _, c := range clusters {
		role := netv1alpha1.TrafficActive
		switch {
		case isDrained(c):
			role = netv1alpha1.TrafficDrained
		case headless:
		case rankOf(c).priority > lastNeeded.priority:
			role = netv1alpha1.TrafficStandby
		case rankOf(c).compare(lastNeeded) > 0:
			role = netv1alpha1.TrafficDistant
		}
		roles[c.Cluster] = role
	}
	return roles
}

// MinReady returns how many ready pods an importer's calls should share.
func MinReady(service netv1alpha1.MergedService) int { return int(max(service.MinReady, 1)) }

// rank is an exporter's place in line: the lowest is preferred.
type rank struct {
	priority int32
	distance int
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.priority, other.priority), cmp.Compare(r.distance, other.distance))
}

// distance ranks an exporter by affinity.
func distance(affinity netv1alpha1.Affinity, importer string, c exporter) int {
	own := c.Cluster == importer
	switch {
	case affinity == netv1alpha1.AffinityRemote && own, affinity == netv1alpha1.AffinityLocal && !own && c.SameRegion:
		return 1
	case affinity == netv1alpha1.AffinityLocal && !own:
		return 2
	}
	return 0
}
