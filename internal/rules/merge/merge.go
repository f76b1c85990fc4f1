// Package merge combines the exports of one service by the rules of the
// Multi-Cluster Services standard (KEP-1645).
package merge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/text"
)

// The reasons that the standard does not define.
const (
	ReasonAffinityConflict mcsv1beta1.ServiceExportConditionReason = "AffinityConflict"
	ReasonMinReadyConflict mcsv1beta1.ServiceExportConditionReason = "MinReadyConflict"
)

// Export is one cluster's version of a service.
type Export struct {
	netv1alpha1.ServiceProperties

	Cluster string
	Since   time.Time
	// Standard is false for an export that has no way to give labels or annotations.
	Standard bool
}

// Merge returns the service that importers get. The order of exports, and of
// their ports, does not matter.
func Merge(exports []Export) (merged netv1alpha1.ServiceProperties) {
	if len(exports) == 0 {
		return merged
	}
	exports = oldestFirst(exports)
	merged = exports[0].ServiceProperties
	merged.Ports = unionOfPorts(exports)
	if merged.Type == netv1alpha1.Headless {
		merged.SessionAffinity, merged.SessionAffinityConfig = "", nil
	}
	if i := slices.IndexFunc(exports, func(e Export) bool { return e.Standard }); i >= 0 {
		merged.ExportedLabels, merged.ExportedAnnotations = exports[i].ExportedLabels, exports[i].ExportedAnnotations
	}
	return merged
}

// Conflicts returns what the exports disagree on, in a fixed order.
func Conflicts(exports []Export) (conflicts []conditions.Problem) {
	exports = oldestFirst(exports)
	for _, p := range properties {
		if conflict, ok := p.conflict(exports); ok {
			conflicts = append(conflicts, conflict)
		}
	}
	return conflicts
}

func oldestFirst(exports []Export) []Export {
	return slices.SortedFunc(slices.Values(exports), func(a, b Export) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Cluster, b.Cluster))
	})
}

// property is something that exports can disagree on.
type property struct {
	reason mcsv1beta1.ServiceExportConditionReason
	name   string
	value  func(Export) string
	// standardOnly leaves out the exports that cannot set the property.
	standardOnly bool
	// differs compares with the winner. Nil compares values.
	differs func(winner, other Export) bool
	// outcome ends the message. Empty means that the winner's value is used.
	outcome string
}

var properties = []property{
	{
		reason: mcsv1beta1.ServiceExportReasonTypeConflict, name: "type",
		value: func(e Export) string { return string(e.Type) },
	},
	{
		reason: mcsv1beta1.ServiceExportReasonPortConflict, name: "ports",
		value:   func(e Export) string { return describePorts(e.Ports) },
		differs: func(winner, other Export) bool { return !samePorts(winner.Ports, other.Ports) },
		outcome: fmt.Sprintf(" any clash, and the import has the union (at most %d ports), each routed to the clusters that have it", MaxPorts),
	},
	{
		reason: mcsv1beta1.ServiceExportReasonSessionAffinityConflict, name: "sessionAffinity",
		value: func(e Export) string { return string(cmp.Or(e.SessionAffinity, corev1.ServiceAffinityNone)) },
		differs: func(winner, other Export) bool {
			return winner.Type != netv1alpha1.Headless && sticky(winner) != sticky(other)
		},
	},
	{
		reason: mcsv1beta1.ServiceExportReasonSessionAffinityConfigConflict, name: "sessionAffinityConfig",
		value: func(e Export) string { return fmt.Sprintf("a timeout of %d s", stickySeconds(e)) },
		differs: func(winner, other Export) bool {
			return winner.Type != netv1alpha1.Headless && sticky(winner) && sticky(other) && stickySeconds(winner) != stickySeconds(other)
		},
	},
	{
		reason: mcsv1beta1.ServiceExportReasonInternalTrafficPolicyConflict, name: "internalTrafficPolicy",
		value: func(e Export) string { return string(cmp.Or(e.InternalTrafficPolicy, "Cluster")) },
	},
	{
		reason: mcsv1beta1.ServiceExportReasonTrafficDistributionConflict, name: "trafficDistribution",
		value:   func(e Export) string { return cmp.Or(e.TrafficDistribution, "none") },
		differs: func(winner, other Export) bool { return distribution(winner) != distribution(other) },
	},
	{
		reason: mcsv1beta1.ServiceExportReasonIPFamilyConflict, name: "ipFamilies",
		value: func(e Export) string { return fmt.Sprint(e.IPFamilies) },
		// An extra family harms nobody; a missing one leaves that cluster's pods unreachable over it.
		differs: func(winner, other Export) bool {
			return slices.ContainsFunc(winner.IPFamilies, func(f corev1.IPFamily) bool { return !slices.Contains(other.IPFamilies, f) })
		},
	},
	{
		reason: mcsv1beta1.ServiceExportReasonLabelsConflict, name: "exportedLabels", standardOnly: true,
		value:   func(e Export) string { return describeMap(e.ExportedLabels) },
		differs: func(winner, other Export) bool { return !maps.Equal(winner.ExportedLabels, other.ExportedLabels) },
	},
	{
		reason: mcsv1beta1.ServiceExportReasonAnnotationsConflict, name: "exportedAnnotations", standardOnly: true,
		value: func(e Export) string { return describeMap(e.ExportedAnnotations) },
		differs: func(winner, other Export) bool {
			return !maps.Equal(winner.ExportedAnnotations, other.ExportedAnnotations)
		},
	},
	{
		reason: ReasonAffinityConflict, name: "affinity",
		value:   func(e Export) string { return string(cmp.Or(e.Affinity, "none")) },
		differs: func(winner, other Export) bool { return other.Affinity != "" && other.Affinity != winner.Affinity },
	},
	{
		reason: ReasonMinReadyConflict, name: "min-ready",
		value: func(e Export) string { return fmt.Sprint(max(e.MinReady, 1)) },
		differs: func(winner, other Export) bool {
			return other.MinReady != 0 && other.MinReady != max(winner.MinReady, 1)
		},
	},
}

func (p property) conflict(oldestFirst []Export) (conditions.Problem, bool) {
	var winner *Export
	var differing []string
	for i, export := range oldestFirst {
		switch {
		case p.standardOnly && !export.Standard:
		case winner == nil:
			winner = &oldestFirst[i]
		case p.differs != nil && p.differs(*winner, export), p.differs == nil && p.value(*winner) != p.value(export):
			differing = append(differing, export.Cluster+" has "+p.value(export))
		}
	}
	if len(differing) == 0 {
		return conditions.Problem{}, false
	}
	return conditions.Problem{Reason: string(p.reason), Message: fmt.Sprintf("%s: %s has %s, but %s; %s has the oldest export and wins%s.",
		p.name, winner.Cluster, p.value(*winner), text.Few(differing, 3), winner.Cluster, p.outcome)}, true
}

// distribution takes PreferClose for PreferSameZone, its name from Kubernetes 1.34 on.
func distribution(e Export) string {
	if e.TrafficDistribution == "PreferClose" {
		return corev1.ServiceTrafficDistributionPreferSameZone
	}
	return e.TrafficDistribution
}

func sticky(e Export) bool { return e.SessionAffinity == corev1.ServiceAffinityClientIP }

func stickySeconds(e Export) int32 {
	if c := e.SessionAffinityConfig; c != nil && c.ClientIP != nil && c.ClientIP.TimeoutSeconds != nil {
		return *c.ClientIP.TimeoutSeconds
	}
	return corev1.DefaultClientIPServiceAffinitySeconds
}

func describeMap(m map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, text.Quote(key+"="+m[key]))
	}
	return "{" + text.Few(pairs, 5) + "}"
}
