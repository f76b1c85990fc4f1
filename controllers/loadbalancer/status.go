package loadbalancer

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cloud-provider/api"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/controllers/internal/mcsstate"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// inheritPeriod outlasts the time that the driver takes to find a lag for itself.
const inheritPeriod = 20 * time.Second

// azureReasons are those of the faults that a new process cannot see at once.
var azureReasons = []string{v1alpha1.ReasonAzureError, v1alpha1.ReasonAzureDenied, v1alpha1.ReasonAzureThrottled, v1alpha1.ReasonAzureSlow}

// oftenIntendedReasons are those of the notices that a standby, a drain or a spare annotation brings.
var oftenIntendedReasons = []string{v1alpha1.ReasonNoPodUp, v1alpha1.ReasonOnlyDrainedPods, v1alpha1.ReasonOptionIgnored}

var (
	errNoEndpoints = conditions.Problemf(v1alpha1.ReasonNoEndpoints, "the load balancer is made in the VNet of the pods, "+
		"and the service has no pod and port that Azure can serve; see the Degraded condition, or start a pod")
	errRemoving = conditions.Problemf(v1alpha1.ReasonProvisioning, "Removing the load balancer from Azure")
)

func isPending(err error) bool {
	_, pending := errors.AsType[*api.RetryError](err)
	return pending
}

func problemOf(err error) *cloud.Problem {
	if problem, ok := errors.AsType[*cloud.Problem](err); ok {
		return problem
	}
	return &cloud.Problem{Reason: v1alpha1.ReasonAzureError, Message: err.Error()}
}

// outcome is all that a call of the provider leaves to report.
type outcome struct {
	mcsstate.Findings
	err error
	// status is nil while the addresses are unknown.
	status  *corev1.LoadBalancerStatus
	notices []cloud.Problem
	lag     *cloud.Lag
	// inherited says that the conditions show a fault of Azure's that an earlier
	// process met. It stays until the work is done, fails again or lags again.
	inherited bool
}

func showsAzureFault(mcs *v1alpha1.MultiClusterService) bool {
	degraded := meta.FindStatusCondition(mcs.Status.Conditions, v1alpha1.ConditionDegraded)
	return slices.Contains(azureReasons, mcsstate.ReadyReason(mcs)) || degraded != nil && slices.Contains(azureReasons, degraded.Reason)
}

// graceLeft returns how much longer a new MultiClusterService need not say that it has no pods. They are likely on their way.
func graceLeft(mcs *v1alpha1.MultiClusterService, now time.Time) time.Duration {
	const grace = 3 * time.Second
	// More than that is left only if the clocks disagree.
	if left := mcs.CreationTimestamp.Add(grace).Sub(now); left <= grace {
		return max(left, 0)
	}
	return 0
}

// setOn puts the outcome into the status. A pool that is being updated is not reported
// until it lags, and the service stays ready while the pool still has one of its pods.
func (o outcome) setOn(mcs *v1alpha1.MultiClusterService) {
	if o.status != nil {
		mcs.Status.LoadBalancer = *o.status
	}
	pending, hasAddress := isPending(o.err), len(mcs.Status.LoadBalancer.Ingress) > 0
	switch {
	case o.inherited, pending && o.status == nil && o.lag == nil:
		return
	case o.err != nil && !pending:
		mcsstate.SetReady(mcs, problemOf(o.err))
	case o.lag != nil && o.lag.Outage && hasAddress:
		mcsstate.SetReady(mcs, o.lagProblem("no call gets through to the service's present pods, because "))
	case o.ImportFailure != nil:
		mcsstate.SetReady(mcs, o.ImportFailure)
	case pending && !hasAddress:
		mcsstate.SetReady(mcs, o.withLag(mcsstate.ErrProvisioning))
	case o.status == nil:
	case hasAddress:
		mcsstate.SetReady(mcs, nil)
	default:
		mcsstate.SetReady(mcs, errNoEndpoints)
	}
	mcsstate.SetDegraded(mcs, o.degradations())
}

// setRemovingOn puts an unfinished deletion into the status.
func (o outcome) setRemovingOn(mcs *v1alpha1.MultiClusterService) {
	mcs.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	keepsReady := o.inherited && slices.Contains(azureReasons, mcsstate.ReadyReason(mcs))
	if !isPending(o.err) {
		mcsstate.SetReady(mcs, problemOf(o.err))
	} else if !keepsReady {
		mcsstate.SetReady(mcs, o.withLag(errRemoving))
	}
	mcsstate.SetDegraded(mcs, nil)
}

// withLag gives the cause of a wait that has lasted too long.
func (o outcome) withLag(waiting *cloud.Problem) *cloud.Problem {
	if o.lag == nil {
		return waiting
	}
	return o.lagProblem(waiting.Message + "; ")
}

func (o outcome) lagProblem(prefix string) *cloud.Problem {
	return &cloud.Problem{Reason: o.lag.Cause.Reason, Message: prefix + o.lag.Cause.Message}
}

// degradations returns the most serious first, since the condition takes its reason.
func (o outcome) degradations() []cloud.Problem {
	all := slices.Concat(o.Faults, o.notices, o.Exposure)
	if o.lag != nil {
		all = slices.Insert(all, 0, o.lag.Cause)
	}
	var serious, oftenIntended []cloud.Problem
	for _, problem := range all {
		if slices.Contains(oftenIntendedReasons, problem.Reason) {
			oftenIntended = append(oftenIntended, problem)
		} else {
			serious = append(serious, problem)
		}
	}
	return append(serious, oftenIntended...)
}
