package loadbalancer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/cloud/provider"
	"github.com/fleetnet/fleetnet/controllers/internal/mcsstate"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
)

// syncs remembers how the cloud has followed each load balancer's pods.
type syncs struct {
	// begun numbers the reconciles. Each takes its number before it reads any slice.
	begun atomic.Int64

	mu    sync.Mutex
	byMCS map[types.NamespacedName]syncOutcome
}

type syncOutcome struct {
	// settled is the number of the last reconcile that found the cloud as it should be.
	settled int64
	// cause is why the latest did not.
	cause string
	// notices are those of the reconcile that settled.
	notices []cloud.Problem
}

const causePending = "Azure has not finished updating its pools"

var errHeld = errors.New("its import cannot be served, so mcs cannot tell; its conditions say why")

// note takes how the pools stand after a reconcile.
func (s *syncs) note(key types.NamespacedName, number int64, pools cloud.PoolStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byMCS == nil {
		s.byMCS = map[types.NamespacedName]syncOutcome{}
	}
	outcome := s.byMCS[key]
	switch {
	case pools.Err == nil:
		outcome = syncOutcome{settled: number, notices: pools.Notices}
	case isPending(pools.Err):
		outcome.cause = ""
	default:
		outcome.cause = pools.Err.Error()
	}
	s.byMCS[key] = outcome
}

func (s *syncs) forget(key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byMCS, key)
}

func (s *syncs) of(key types.NamespacedName) syncOutcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byMCS[key]
}

// newDrainProbe is for a check that member-net has confirmed. It waits for a reconcile
// of each load balancer that begins with member-net's slices, and leaves the cloud nothing to do.
func (r *reconciler) newDrainProbe(check draincheck.Check) draincheck.Probe {
	var affected []types.NamespacedName
	var lastBefore int64
	begun := false
	return func(ctx context.Context) (waiting, kept []draincheck.Finding, _ error) {
		if !begun {
			if err := r.catchUp(ctx); err != nil {
				return nil, nil, err
			}
			affected, lastBefore, begun = r.leadingTo(check.Member), r.syncs.begun.Load(), true
			for _, key := range affected {
				r.add(key)
			}
		}
		waiting, kept = r.drainFindings(check, affected, lastBefore)
		return waiting, kept, nil
	}
}

func (r *reconciler) drainFindings(
	check draincheck.Check, affected []types.NamespacedName, lastBefore int64,
) (waiting, kept []draincheck.Finding) {
	for _, key := range affected {
		object := "MultiClusterService " + key.String()
		if cause := r.whyUnsettled(key, lastBefore); cause != "" {
			waiting = append(waiting, draincheck.Finding{Object: object, Cause: cause})
		}
		if check.Draining {
			for _, cause := range r.whyKept(key, check.Member) {
				kept = append(kept, draincheck.Finding{Object: object, Cause: cause})
			}
		}
	}
	return waiting, kept
}

// whyKept says in which ways a load balancer still leads to a drained member.
func (r *reconciler) whyKept(key types.NamespacedName, member string) (causes []string) {
	mcs := r.state.MultiClusterServices.Get(key)
	if mcs == nil {
		return nil
	}
	// member-net does not list the slices that lose by affinity, which load balancers use all the same.
	source, _ := r.state.Source(mcs)
	if slices.ContainsFunc(r.slicesOf(source), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[v1alpha1.LabelSourceCluster] == member && provider.TakesCalls(slice)
	}) {
		causes = append(causes, "no undrained cluster has a ready pod for one or more of its ports")
	}
	for _, notice := range r.syncs.of(key).notices {
		if notice.Reason == v1alpha1.ReasonOnlyDrainedPods {
			causes = append(causes, notice.Message)
		}
	}
	return causes
}

// catchUp waits until the cache has the slices that member-net has written for any load balancer.
func (r *reconciler) catchUp(ctx context.Context) error {
	namespaces := sets.New[string]()
	for _, mcs := range r.state.MultiClusterServices.All() {
		if mcsstate.InAzure(mcs) {
			namespaces.Insert(mcs.Namespace)
		}
	}
	for namespace := range namespaces {
		if err := r.slices.CatchUp(ctx, namespace, client.MatchingLabelsSelector{Selector: mcsstate.ImportedSlices()}); err != nil {
			return err
		}
	}
	return nil
}

// leadingTo returns the load balancers whose pools have, or are to have, a member's pods.
func (r *reconciler) leadingTo(member string) (keys []types.NamespacedName) {
	isMembers := func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[v1alpha1.LabelSourceCluster] == member
	}
	for _, mcs := range r.state.MultiClusterServices.All() {
		source, _ := r.state.Source(mcs)
		// A stale exporter loses its slices, and may still be in a pool.
		exporters, _ := r.exporters(source)
		if mcsstate.InAzure(mcs) && (slices.Contains(exporters, member) || slices.ContainsFunc(r.slicesOf(source), isMembers)) {
			keys = append(keys, client.ObjectKeyFromObject(mcs))
		}
	}
	return keys
}

// whyUnsettled returns "" if a load balancer has gone, or a reconcile after the given one has found it as it should be.
func (r *reconciler) whyUnsettled(key types.NamespacedName, lastBefore int64) string {
	mcs, outcome := r.state.MultiClusterServices.Get(key), r.syncs.of(key)
	if mcs == nil || !mcsstate.InAzure(mcs) || outcome.settled > lastBefore {
		return ""
	}
	if outcome.cause != "" {
		return outcome.cause
	}
	if lag := r.provider.Lag(key); lag != nil {
		return lag.Cause.Message
	}
	return causePending
}
