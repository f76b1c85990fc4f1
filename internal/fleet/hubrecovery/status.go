package hubrecovery

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/traffic"
)

// SyncTimeout is how long an import's type, ports and policy wait for an
// exporter that has yet to publish to this hub.
const SyncTimeout = 2 * time.Minute

// Status is the hub's view of the members. Its Members are nil until the hub has answered this session.
type Status struct {
	View

	// Since is when the first view of this session came.
	Since time.Time
	// Received is when this view came.
	Received time.Time
}

// HubFailure returns the lasting cause, if any, that keeps the hub from writing one of a service's chosen records.
func (s Status) HubFailure(service types.NamespacedName, chosen func(Record) bool) string {
	for _, failure := range s.Undelivered {
		if failure.Cause != "" && slices.ContainsFunc(failure.Records.Of(service), chosen) {
			return failure.Cause
		}
	}
	return ""
}

// AwaitsCause reports whether the view names one of a service's chosen records as undelivered, and has yet to say why.
func (s Status) AwaitsCause(service types.NamespacedName, chosen func(Record) bool) bool {
	return slices.ContainsFunc(s.Undelivered, func(failure Failure) bool {
		return failure.Cause == "" && slices.ContainsFunc(failure.Records.Of(service), chosen)
	})
}

// Trust is how far the hub's records of one exporter are believed.
type Trust int

// The degrees of trust.
const (
	// TrustNothing keeps what this cluster has: the records may be missing or old.
	TrustNothing Trust = iota
	// TrustAdditions is for an exporter that is no longer waited for. What this
	// cluster has from it is at least as new as the hub's records.
	TrustAdditions
	// TrustAll takes a missing record for a withdrawal.
	TrustAll
)

// Trust returns how far the hub's records of an exporter are believed.
func (s Status) Trust(cluster string, now time.Time) Trust {
	switch state := s.Members[cluster]; {
	case state == Synced, state == Left:
		return TrustAll
	case state == Stale, s.Members != nil && now.Sub(s.Since) >= SyncTimeout:
		return TrustAdditions
	}
	return TrustNothing
}

// Accept returns the service to import, given what this cluster has and what
// the hub answers. It returns false, and what the cluster has, while the answer
// may rest on missing or old records. Held tells whose slices the cluster has.
func (s Status) Accept(
	service types.NamespacedName, current, answer netv1alpha1.MergedService, held map[string]bool, now time.Time,
) (netv1alpha1.MergedService, bool) {
	awaited := func(c netv1alpha1.ClusterStatus) bool { return s.Trust(c.Cluster, now) == TrustNothing }
	isFirstImport := len(current.Clusters)+len(held) == 0
	if isFirstImport && slices.ContainsFunc(answer.Clusters, func(c netv1alpha1.ClusterStatus) bool { return !awaited(c) }) {
		// It has nothing to lose, and need not wait for an exporter that is away.
		return answer, true
	}
	answerIsOld := s.Undeliverable(service, Answer)
	if s.Members == nil || answerIsOld || slices.ContainsFunc(current.Clusters, awaited) || slices.ContainsFunc(answer.Clusters, awaited) {
		return current, false
	}
	for cluster := range held {
		if s.Trust(cluster, now) == TrustNothing {
			return current, false
		}
	}

	accepted := answer
	accepted.Clusters = slices.Clone(answer.Clusters)
	for _, c := range current.Clusters {
		unpublished := s.Unpublished[c.Cluster]
		fromBackup := unpublished.Has(service, OldExport)
		neverPublished := unpublished.Has(service, Export) || s.Trust(c.Cluster, now) != TrustAll && held[c.Cluster]
		switch answered := IndexOfCluster(answer, c.Cluster); {
		case answered >= 0 && fromBackup:
			accepted.Clusters[answered] = withMemberState(c, answer.Clusters[answered])
		case answered < 0 && (fromBackup || neverPublished):
			// It has not got the export onto this hub, and its pods may well be healthy.
			state, known := s.Members[c.Cluster]
			c.Stale = !known || state == Stale
			accepted.Clusters = append(accepted.Clusters, c)
		default:
			continue
		}
		accepted.ServiceProperties, accepted.Standard = current.ServiceProperties, accepted.Standard || current.Standard
	}
	if len(accepted.Clusters) > len(answer.Clusters) {
		slices.SortFunc(accepted.Clusters, func(a, b netv1alpha1.ClusterStatus) int { return cmp.Compare(a.Cluster, b.Cluster) })
	}
	return accepted, true
}

// withMemberState gives a remembered exporter what the hub says of its whole member, which rests on no export.
func withMemberState(remembered, answered netv1alpha1.ClusterStatus) netv1alpha1.ClusterStatus {
	c := traffic.Undrained(remembered)
	c.Stale = answered.Stale
	if answered.Draining {
		c.Draining, c.UndrainedPriority, c.Priority = true, c.Priority, answered.Priority
	}
	return c
}

// IndexOfCluster returns where a service lists an exporter, or -1.
func IndexOfCluster(service netv1alpha1.MergedService, cluster string) int {
	return slices.IndexFunc(service.Clusters, func(c netv1alpha1.ClusterStatus) bool { return c.Cluster == cluster })
}

// LaggingExporters returns, sorted, the exporters that cannot write one of a service's records, other than the importer's own slices.
func (s Status) LaggingExporters(service types.NamespacedName, importer string) (exporters []string) {
	for exporter, records := range s.Unpublished {
		exportLags := slices.ContainsFunc([]Record{Export, OldExport, Change},
			func(record Record) bool { return records.Has(service, record) })
		if exportLags || exporter != importer && len(records.Of(service)) > 0 {
			exporters = append(exporters, exporter)
		}
	}
	slices.Sort(exporters)
	return exporters
}
