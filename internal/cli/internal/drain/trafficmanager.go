package drain

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
)

// controllerGrace outlasts a change of leader. It also gives a controller that runs without a lease the time to act.
const controllerGrace = 20 * time.Second

type controllerState int

const (
	controllerMayRun controllerState = iota
	controllerMissing
	// controllerGone has been missing for controllerGrace.
	controllerGone
)

// controllerWatch follows the Traffic Manager controller during one wait.
type controllerWatch struct{ absentSince time.Time }

func (w *controllerWatch) observe(absent bool, now time.Time) controllerState {
	if !absent {
		w.absentSince = time.Time{}
		return controllerMayRun
	}
	if w.absentSince = cmp.Or(w.absentSince, now); now.Sub(w.absentSince) < controllerGrace {
		return controllerMissing
	}
	return controllerGone
}

const causeNoController = "no traffic-manager controller runs on the hub, so its endpoint in Azure stays as it is; " +
	"start the controller or, if you manage the profile yourself, change the endpoint in Azure"

// addTrafficManager records what Traffic Manager does with a member's endpoints. Its statuses are on the hub, so it needs no check.
func (p *Progress) addTrafficManager(backends []netv1beta1.TrafficManagerBackend, check draincheck.Check, controller controllerState) {
	for _, backend := range backends {
		object := "TrafficManagerBackend " + backend.Namespace + "/" + backend.Name
		for _, endpoint := range backend.Status.Endpoints {
			seenAsDrained := endpoint.Reason == netv1beta1.EndpointMemberDrained
			isBehind := seenAsDrained != check.Draining
			switch {
			case endpoint.From.Cluster != check.Member, check.Draining && endpoint.Disabled:
			case isBehind && controller == controllerGone:
				p.Unconfirmed = append(p.Unconfirmed, Finding{whereHub, object + ": " + causeNoController})
			case isBehind && controller == controllerMissing:
				p.Waiting = append(p.Waiting, Finding{whereHub, object + ": " + causeNoController})
			case isBehind:
				p.Waiting = append(p.Waiting, Finding{whereHub, object + ": " + whyBehind(backend.Status.Conditions)})
			case check.Draining:
				p.Kept = append(p.Kept, Finding{whereHub, object})
			}
		}
	}
}

func whyBehind(conditions []metav1.Condition) string {
	const behind = "its endpoint in Azure has not changed yet"
	accepted := meta.FindStatusCondition(conditions, netv1beta1.ConditionAccepted)
	if accepted != nil && accepted.Status != metav1.ConditionTrue {
		return behind + ": " + accepted.Message
	}
	if meta.IsStatusConditionTrue(conditions, netv1alpha1.ConditionDegraded) {
		return behind + ": " + meta.FindStatusCondition(conditions, netv1alpha1.ConditionDegraded).Message
	}
	return behind
}
