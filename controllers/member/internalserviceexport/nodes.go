package internalserviceexport

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// nodeOutcome is what became of an export's node ports and nodes. It is empty for most exports of pods.
type nodeOutcome struct {
	// awaitsPorts is true while the export needs a companion whose ports are not open.
	awaitsPorts    bool
	companionError string
	// leftOut is why some or all pods cannot be called through their nodes.
	leftOut, takenPort *conditions.Problem
	// switchAwaits is set while both kinds of endpoint are published.
	switchAwaits string
}

func nodeOutcomeOf(member *state.Cluster, export state.Export) nodeOutcome {
	o := nodeOutcome{
		awaitsPorts:    export.NeedsCompanion() && !member.NodePorts(export.Key).AreOpen(),
		companionError: member.FailingCompanions.Cause(export.Key),
		leftOut:        cmp.Or(export.HeadlessProblem(), member.UnreachablePods.Get(export.Key)),
		takenPort:      member.TakenNodePorts.Get(export.Key),
		switchAwaits:   member.Publishing(export).Awaited,
	}
	if o.companionError != "" && export.NeedsCompanion() {
		o.leftOut = conditions.Problemf(netv1alpha1.ReasonNodePortUnavailable,
			"the NodePort Service through which the nodes are called is missing or out of date: %s", o.companionError)
	}
	return o
}

// notReady is the Ready condition of a new export that awaits its ports.
func (o nodeOutcome) notReady() metav1.Condition {
	if o.companionError != "" {
		return conditions.False(netv1alpha1.ConditionReady, netv1alpha1.ReasonFailed, o.leftOut.Message)
	}
	return conditions.False(netv1alpha1.ConditionReady, netv1alpha1.ReasonPending, "waiting for the node ports to open")
}

// addTo adds to the conditions that the hub gave, or that stand from its last answer.
func (o nodeOutcome) addTo(wanted []metav1.Condition) []metav1.Condition {
	// What this cluster found is found afresh.
	wanted = slices.DeleteFunc(wanted, func(c metav1.Condition) bool {
		return c.Type == netv1alpha1.ConditionEndpointsAccepted && c.Reason != netv1alpha1.ReasonEndpointsRefused
	})
	if o.leftOut != nil && meta.FindStatusCondition(wanted, netv1alpha1.ConditionEndpointsAccepted) == nil {
		wanted = append(wanted, conditions.FromProblem(netv1alpha1.ConditionEndpointsAccepted, metav1.ConditionFalse, *o.leftOut))
	}
	if o.switchAwaits != "" {
		wanted = append(wanted, conditions.True(netv1alpha1.ConditionSwitching, netv1alpha1.ReasonPending, o.switchAwaits))
	}
	return wanted
}

func (o nodeOutcome) addFaults(faults *conditions.Faults) {
	faults.Add(netv1alpha1.ReasonWriteFailed, o.companionError)
	if o.takenPort != nil {
		faults.Add(o.takenPort.Reason, o.takenPort.Message)
	}
}
