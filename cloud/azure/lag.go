package azure

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/cloud/azure/internal/arm"
	"github.com/fleetnet/fleetnet/cloud/internal/plan"
)

const (
	// lagThreshold is how long a change may wait before users are told.
	lagThreshold = 15 * time.Second
	// outageThreshold replaces it while no call gets through.
	outageThreshold = 5 * time.Second
	// lagRecheck is how often the cause of a lag is looked at again.
	lagRecheck = 5 * time.Second
)

// backlog is what Azure has yet to do for one service. Each part is timed on
// its own: under steady churn something is always pending, and yet nothing lags.
type backlog struct {
	// pods holds since when each pod's place in a pool has been wrong.
	pods map[poolMember]time.Time
	// These are zero unless a step is unfinished, nothing can be planned because a read
	// is unfinished, or no pod that gets connections is left.
	stepSince, readPendingSince, outageSince time.Time
	// report is set while one of them has lasted too long.
	report *cloud.Lag
}

type poolMember struct {
	loadBalancer string
	port         plan.Port
	address      netip.Addr
}

var _ cloud.LagReporter = (*Driver)(nil)

// Lag implements cloud.LagReporter.
func (d *Driver) Lag(service types.NamespacedName) *cloud.Lag {
	d.mu.Lock()
	defer d.mu.Unlock()
	if state := d.services[service]; state != nil {
		return state.backlog.report
	}
	return nil
}

// noteReadPending notes that err keeps the service from being planned, and returns it.
func (s *syncer) noteReadPending(err error) error {
	s.pools.Err = err
	s.backlog.readPendingSince = cmp.Or(s.backlog.readPendingSince, s.now)
	persistent, _ := errors.AsType[*arm.Failure](err)
	s.reportLag("reading the load balancers and their networks", nil, persistent)
	return err
}

func (a attempt) unfinishedSince() time.Time {
	if a.Failures > 0 && a.FailingSince.Before(a.started) {
		return a.FailingSince
	}
	return a.started
}

// reportLag decides whether the backlog is a lag yet. last is the latest failure of
// what is being done, and persistent the one that the sync returns. Both may be nil.
func (s *syncer) reportLag(doing string, last, persistent *arm.Failure) {
	if deadline := s.backlog.deadline(s.now); s.now.Before(deadline) {
		s.backlog.report = nil
		s.dueAt(deadline)
		return
	}
	s.dueAt(s.now.Add(lagRecheck))

	const behind = "the load balancer is behind: "
	cause := cloud.Problem{Reason: v1alpha1.ReasonAzureSlow}
	switch {
	case persistent != nil:
		cause = persistent.Problem
	case s.clients.PausedSince(s.now.Add(-lagThreshold)): // Requests pile up during a pause, so its effect outlasts it.
		cause.Reason = v1alpha1.ReasonAzureThrottled
		cause.Message = behind + doing + " waits, because Azure is throttling this identity's requests; " +
			"if that recurs, raise --azure-resync-period or give mcs an identity of its own"
	case last != nil:
		cause.Message = behind + last.Message + "; it is retried"
	default:
		cause.Message = behind + doing + " has not finished; " +
			"if that lasts, look for a stuck operation in Azure's activity log, and check that mcs can reach Azure"
	}
	s.backlog.report = &cloud.Lag{Cause: cause, Outage: !s.backlog.outageSince.IsZero()}
}

// deadline returns when the backlog becomes a lag.
func (b *backlog) deadline(now time.Time) time.Time {
	deadline := now.Add(lagThreshold)
	limit := func(since time.Time, grace time.Duration) {
		if !since.IsZero() && since.Add(grace).Before(deadline) {
			deadline = since.Add(grace)
		}
	}
	for _, since := range b.pods {
		limit(since, lagThreshold)
	}
	limit(b.stepSince, lagThreshold)
	limit(b.readPendingSince, lagThreshold)
	limit(b.outageSince, outageThreshold)
	return deadline
}

func (b *backlog) notePods(want, have plan.Resources, now time.Time) {
	wanted, actual := membersOf(want), membersOf(have)
	pods := map[poolMember]time.Time{}
	for _, side := range []map[poolMember]bool{wanted, actual} {
		for member := range side {
			wantedUp, isWanted := wanted[member]
			if up, isIn := actual[member]; isIn != isWanted || up != wantedUp {
				pods[member] = cmp.Or(b.pods[member], now)
			}
		}
	}
	b.pods = pods
}

// membersOf maps the members of all pools to whether they get new connections.
func membersOf(resources plan.Resources) map[poolMember]bool {
	members := map[poolMember]bool{}
	for name, lb := range resources.LoadBalancers {
		for port, pool := range lb.Pools {
			for address, up := range pool.Pods {
				members[poolMember{name, port, address}] = up
			}
		}
	}
	return members
}

// isOutage reports whether connections go only to pods that have gone, or go
// nowhere although there are pods.
func isOutage(want plan.Resources, in plan.Input) bool {
	live := sets.New[netip.Addr]()
	for _, pod := range in.Service.Endpoints {
		if pod.State != cloud.Unready {
			live.Insert(pod.Address)
		}
	}
	anyUp := slices.Contains(slices.Collect(maps.Values(membersOf(want))), true)
	for member, up := range membersOf(in.Have) {
		if up && live.Has(member.address) {
			return false
		}
		anyUp = anyUp || up
	}
	return anyUp && len(in.Have.LoadBalancers) > 0
}

func (d *Driver) lagGauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fleetnet_lagging_load_balancers",
		Help: "MultiClusterServices with a change that has waited too long for Azure.",
	}, func() (count float64) {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, state := range d.services {
			if state.backlog.report != nil {
				count++
			}
		}
		return count
	})
}
