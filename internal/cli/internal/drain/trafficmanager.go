package drain

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
)

// addTrafficManager records what Traffic Manager does with a member's endpoints. Its statuses are on the hub, so it needs no check.
func (p *Progress) addTrafficManager(backends []netv1beta1.TrafficManagerBackend, check draincheck.Check) {
	for _, backend := range backends {
		object := "TrafficManagerBackend " + backend.Namespace + "/" + backend.Name
		for _, endpoint := range backend.Status.Endpoints {
			seenAsDrained := endpoint.Reason == netv1beta1.EndpointMemberDrained
			switch {
			case endpoint.From.Cluster != check.Member, check.Draining && endpoint.Disabled:
			case seenAsDrained != check.Draining:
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
