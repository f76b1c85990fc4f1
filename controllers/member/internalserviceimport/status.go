package internalserviceimport

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

func (r *reconciler) updateFleetStatus(ctx context.Context, res result) error {
	if res.Fleet == nil {
		return nil
	}
	status := *res.Fleet.Status.DeepCopy()
	if res.known() {
		status.MergedService, status.DerivedService = res.Service, ""
		if res.derived != nil {
			status.DerivedService = res.derived.Name
		}
		status.IPs = res.addresses(status.IPs)
	}
	status.Conditions = r.conditions(res, status.Conditions, res.Fleet.Generation)
	if equality.Semantic.DeepEqual(res.Fleet.Status, status) {
		return nil
	}
	changed := res.Fleet.DeepCopy()
	changed.Status = status
	return r.member.Imports.UpdateStatus(ctx, changed)
}

// known is false while the hub has not answered, and this cluster has stored no earlier answer.
func (res result) known() bool { return res.Decided || len(res.Service.Clusters) > 0 }

// addresses keeps the former ones while the derived Service is being replaced or cannot be made, so that they can be asked for again.
func (res result) addresses(former []string) []string {
	switch {
	case len(res.Service.Clusters) == 0, res.Service.Type == netv1alpha1.Headless:
		return nil
	case res.derived == nil && res.unsupportedFamily == "":
		return former
	case res.derived == nil, res.derived.Spec.ClusterIP == corev1.ClusterIPNone:
		return nil
	}
	return res.derived.Spec.ClusterIPs
}

// conditions are the same on the ServiceImports of both APIs.
func (r *reconciler) conditions(res result, existing []metav1.Condition, generation int64) []metav1.Condition {
	kept := func(conditionType string) []metav1.Condition {
		return slices.DeleteFunc(slices.Clone(existing), func(c metav1.Condition) bool { return c.Type != conditionType })
	}
	wanted, degraded := kept(netv1alpha1.ConditionReady), res.faults().Degraded()
	// Only the hub's records can show that an overlap is over.
	overlapStands := !res.Answered && !res.Leaving && len(wanted) > 0 && wanted[0].Reason == netv1alpha1.ReasonPodRangeOverlap
	if (res.known() || len(degraded) > 0) && !overlapStands {
		wanted = []metav1.Condition{res.ready()}
	}
	// What the hub last said stands until it speaks again, so that a new connection writes nothing.
	if len(degraded) == 0 && !res.upstream.Known {
		isLocal := func(c metav1.Condition) bool { return c.Reason == netv1alpha1.ReasonWriteFailed }
		degraded = slices.DeleteFunc(kept(netv1alpha1.ConditionDegraded), isLocal)
	}
	wanted = slices.Concat(wanted, res.stale(), degraded, kept(netv1alpha1.ConditionHubConnected))
	status := conditions.Replace(existing, generation, wanted...)
	r.member.Link.SetCondition(&status, generation)
	return status
}

func (res result) faults() conditions.Faults {
	var faults conditions.Faults
	for _, cause := range []string{res.serviceError, res.sliceError, res.standardError} {
		faults.Add(netv1alpha1.ReasonWriteFailed, cause)
	}
	if problem := res.overlap.Problem; problem != nil {
		faults.Add(problem.Reason, problem.Message)
	}
	for _, problem := range res.upstream.Problems {
		faults.Add(problem.Reason, problem.Message)
	}
	if fault := res.StandardFault; fault != nil {
		faults.Add(fault.Reason, "the service's standard ServiceImport cannot be written, since "+fault.Message)
	}
	return faults
}

func (res result) ready() metav1.Condition {
	notReady := func(reason, summary string) metav1.Condition {
		return conditions.False(netv1alpha1.ConditionReady, reason, summary)
	}
	switch exported := len(res.Service.Clusters) > 0; {
	case res.Leaving:
		return notReady(netv1alpha1.ReasonMemberLeft, "this cluster has left the fleet; joining again restores the import")
	case len(res.Slices) == 0 && res.upstream.WriteFails:
		return notReady(netv1alpha1.ReasonFailed, res.faults().Message())
	case !res.known():
		return notReady(netv1alpha1.ReasonPending, res.faults().Message())
	case !exported && res.Withheld:
		return notReady(netv1alpha1.ReasonNotAConsumer, fmt.Sprintf(
			"%s is exported, but not to this cluster; add it to the exporter's %s annotation", res.Key, netv1alpha1.AnnotationConsumers))
	case !exported:
		return notReady(netv1alpha1.ReasonNotExported, fmt.Sprintf("no cluster exports %s; put a ServiceExport next to the Service", res.Key))
	case res.unsupportedFamily != "":
		return notReady(netv1alpha1.ReasonIPFamilyNotSupported, res.unsupportedFamily)
	case res.serviceError+res.sliceError != "":
		return notReady(netv1alpha1.ReasonFailed, cmp.Or(res.serviceError, res.sliceError))
	case res.overlap.Total:
		return notReady(netv1alpha1.ReasonPodRangeOverlap, res.overlap.Problem.Message)
	case res.derived == nil:
		return notReady(netv1alpha1.ReasonPending, "waiting for the old derived Service to be deleted")
	}
	return conditions.True(netv1alpha1.ConditionReady, netv1alpha1.ReasonReady, res.howImported())
}

// howImported says where the derived Service differs from the exported one.
func (res result) howImported() string {
	summary := "the service is imported"
	families := res.derived.Spec.IPFamilies
	if res.Service.Type != netv1alpha1.Headless && len(families) < len(res.Service.IPFamilies) {
		summary += fmt.Sprintf(" over %s alone, the one family that this cluster has", families[0])
	}
	if standIn := standInFor(res.derived, res.Service.TrafficDistribution); standIn != "" {
		summary += fmt.Sprintf("; this cluster did not take trafficDistribution %s, so the derived Service has %s, "+
			"which also prefers the caller's zone", res.Service.TrafficDistribution, standIn)
	}
	return summary
}

func (res result) stale() []metav1.Condition {
	var silent []string
	for _, cluster := range res.Service.Clusters {
		if cluster.Stale {
			silent = append(silent, cluster.Cluster)
		}
	}
	if len(silent) == 0 {
		return nil
	}
	return []metav1.Condition{conditions.FromProblem(netv1alpha1.ConditionStale, metav1.ConditionTrue, imports.ExportersSilent(silent))}
}
