package internalserviceexport

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/exports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/text"
)

// hubTypes are the conditions that come from the hub, in the order shown.
var hubTypes = []string{
	netv1alpha1.ConditionReady, netv1alpha1.ConditionConflict, netv1alpha1.ConditionEndpointsAccepted, netv1alpha1.ConditionDrained,
}

// ownTypes are the other conditions that outcome has a say in.
var ownTypes = []string{netv1alpha1.ConditionValid, netv1alpha1.ConditionDegraded, netv1alpha1.ConditionSwitching}

// outcome is all that is known of one export.
type outcome struct {
	state.Export

	// The causes of writes that fail on the hub: of the export's record, of those of its slices, and of the record's status.
	publishError, sliceError, hubError string
	nodes                              nodeOutcome
	// delayIsOver is true once the export has waited for pendingDelay.
	delayIsOver      bool
	hubDropsMinReady bool
}

// pending reports whether the hub has yet to answer what is, or is about to be, published.
func (o outcome) pending() bool {
	return o.Spec != nil && o.publishError+o.hubError == "" && o.awaitsHub()
}

func (o outcome) awaitsHub() bool {
	return !o.HubHasAnswered() || o.RecordIsOutdated()
}

func (o outcome) lacksService() bool {
	return o.Valid.Reason == netv1alpha1.ReasonServiceNotFound
}

// conditions returns a ServiceExport's conditions, and whether all that they add is "pending".
func (o outcome) conditions(existing []metav1.Condition, reasons reasonFunc) (wanted []metav1.Condition, pending bool) {
	wanted = []metav1.Condition{o.Valid}
	notReady := func(reason, message string) {
		wanted = append(wanted, conditions.False(netv1alpha1.ConditionReady, reason, message))
	}
	switch {
	case o.Leaving:
		notReady(netv1alpha1.ReasonMemberLeft, "this cluster has left the fleet; joining again restores the export")
	case o.NoLastGoodSpec:
		wanted = append(wanted, hubConditions(existing)...)
	case o.Spec == nil:
		notReady(netv1alpha1.ReasonFailed, o.Valid.Message)
	case !o.awaitsHub() && o.IsAdmitted() && o.nodes.awaitsPorts && !showsAnswer(existing):
		wanted = append(wanted, o.nodes.notReady())
	case !o.awaitsHub():
		wanted = append(wanted, o.answer()...)
	case showsAnswer(existing):
		// The last answer stands until the next, which also keeps the export's age.
		wanted = append(wanted, hubConditions(existing)...)
	case o.publishError != "":
		notReady(netv1alpha1.ReasonFailed, o.publishError)
	default:
		const waiting = "waiting for the hub to admit the export"
		notReady(netv1alpha1.ReasonPending, waiting)
		wanted = append(wanted, conditions.Unknown(netv1alpha1.ConditionConflict, netv1alpha1.ReasonPending, waiting))
		pending = o.hubError == ""
	}
	wanted = o.nodes.addTo(wanted)
	if o.sliceError != "" {
		meta.RemoveStatusCondition(&wanted, netv1alpha1.ConditionEndpointsAccepted)
		wanted = append(wanted, conditions.False(netv1alpha1.ConditionEndpointsAccepted, netv1alpha1.ReasonEndpointsRefused, o.sliceError))
	}
	for i := range wanted {
		wanted[i].Reason = reasons(wanted[i])
	}
	return append(wanted, o.degraded()...), pending
}

func (o outcome) degraded() []metav1.Condition {
	var faults conditions.Faults
	if o.NoLastGoodSpec {
		faults.Add(netv1alpha1.ReasonFailed, o.publishError)
	} else {
		faults.Add(netv1alpha1.ReasonWriteFailed, o.publishError)
	}
	o.nodes.addFaults(&faults)
	if o.hubError != "" {
		faults.Add(netv1alpha1.ReasonHubWriteFailed, "the hub cannot write its verdict on the export: "+o.hubError)
	}
	if record := o.Record; record != nil {
		if fromHub := meta.FindStatusCondition(record.Status.Conditions, netv1alpha1.ConditionDegraded); fromHub != nil {
			faults.Add(fromHub.Reason, fromHub.Message)
		}
	}
	if o.KeptDespiteCRDFault || o.OldStandard != nil {
		faults.Add(o.CRDFault.Reason, standardFault(o.Export))
	}
	faults.Add(netv1alpha1.ReasonOptionIgnored, o.IgnoredNodePorts())
	if o.hubDropsMinReady {
		faults.Add(netv1alpha1.ReasonOptionIgnored, "the hub does not store min-ready, so it has no effect; upgrade the hub and its CRDs")
	}
	if unknown := o.UnknownAnnotations; len(unknown) > 0 {
		faults.Add(netv1alpha1.ReasonOptionIgnored, fmt.Sprintf(
			"a ServiceExport has no annotation %s; it takes priority, affinity, min-ready, weight, consumers, endpoints and node-ports",
			text.Few(unknown, 5)))
	}
	return faults.Degraded()
}

// standardFault describes what an unusable CRD does to an export that is kept, or has an OldStandard.
func standardFault(export state.Export) string {
	switch {
	case export.KeptDespiteCRDFault && export.CRDUnreadable:
		return exports.KeptNotice + ", and keeps its last priority, weight, affinity, min-ready and consumers " +
			"unless the fleet's ServiceExport sets others, but " + export.CRDFault.Message
	case export.KeptDespiteCRDFault:
		return exports.KeptNotice + ", but " + export.CRDFault.Message
	}
	return "the service is not exported through the standard API, since " + export.CRDFault.Message
}

func (o outcome) answer() []metav1.Condition {
	status := o.Record.Status
	fromHub := hubConditions(status.Conditions)
	for i := range fromHub {
		fromHub[i].LastTransitionTime = metav1.Time{}
		if fromHub[i].Type == netv1alpha1.ConditionReady && status.ExportedSince != nil {
			fromHub[i].LastTransitionTime = *status.ExportedSince
		}
	}
	return fromHub
}

func hubConditions(all []metav1.Condition) (fromHub []metav1.Condition) {
	for _, conditionType := range hubTypes {
		if condition := meta.FindStatusCondition(all, conditionType); condition != nil {
			fromHub = append(fromHub, *condition)
		}
	}
	return fromHub
}

func showsAnswer(existing []metav1.Condition) bool {
	ready := meta.FindStatusCondition(existing, netv1alpha1.ConditionReady)
	localReasons := []string{netv1alpha1.ReasonPending, netv1alpha1.ReasonFailed, netv1alpha1.ReasonMemberLeft}
	return ready != nil && !slices.Contains(localReasons, ready.Reason)
}

// notOurs returns the conditions that outcome has no say in.
func notOurs(existing []metav1.Condition) []metav1.Condition {
	return slices.DeleteFunc(slices.Clone(existing), func(c metav1.Condition) bool {
		return slices.Contains(ownTypes, c.Type) || slices.Contains(hubTypes, c.Type)
	})
}

func newFaults(before, after []metav1.Condition) (faults []conditions.Problem) {
	for _, c := range after {
		faulty := c.Status == metav1.ConditionFalse && c.Reason != netv1alpha1.ReasonPending
		if c.Type == netv1alpha1.ConditionConflict || c.Type == netv1alpha1.ConditionDegraded {
			faulty = c.Status == metav1.ConditionTrue
		}
		repeatsValid := c.Type == netv1alpha1.ConditionReady && meta.IsStatusConditionFalse(after, netv1alpha1.ConditionValid)
		if old := meta.FindStatusCondition(before, c.Type); faulty && !repeatsValid && (old == nil || old.Reason != c.Reason) {
			faults = append(faults, conditions.Problem{Reason: c.Reason, Message: c.Message})
		}
	}
	return faults
}

// reasonFunc gives a condition's reason in the words of one API.
type reasonFunc func(metav1.Condition) string

func fleetReasons(c metav1.Condition) string {
	if c.Type != netv1alpha1.ConditionConflict {
		return c.Reason
	}
	switch c.Status {
	case metav1.ConditionTrue:
		return netv1alpha1.ReasonConflictFound
	case metav1.ConditionFalse:
		return netv1alpha1.ReasonNoConflictFound
	default:
		return netv1alpha1.ReasonPendingConflictResolution
	}
}

func standardReasons(c metav1.Condition) string {
	switch c.Reason {
	case netv1alpha1.ReasonServiceIsValid:
		return string(mcsv1beta1.ServiceExportReasonValid)
	case netv1alpha1.ReasonServiceNotFound:
		return string(mcsv1beta1.ServiceExportReasonNoService)
	case netv1alpha1.ReasonServiceIneligible:
		return string(mcsv1beta1.ServiceExportReasonInvalidServiceType)
	}
	return c.Reason
}
