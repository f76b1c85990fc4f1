// Package internalserviceexport writes the status of ServiceExports, with the
// hub's conditions, and removes records that this cluster would not have made.
package internalserviceexport

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/failedwrites"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// +kubebuilder:rbac:groups=networking.fleet.azure.com;multicluster.x-k8s.io,resources=serviceexports/status,verbs=update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// pendingDelay spares a write: Pending is shown only if the hub does not answer for this long.
const pendingDelay = 500 * time.Millisecond

// oldHubDelay is how long a record may lack a field before the hub is taken for too old to store it.
const oldHubDelay = 5 * time.Second

type reconciler struct {
	member            *state.Cluster
	queue             *loop.Loop[types.NamespacedName]
	events            conditions.Recorder
	debouncer, oldHub loop.Debouncer[types.NamespacedName]
	// failingStatuses become events, since they can become no condition.
	failingStatuses failedwrites.Writes[types.NamespacedName]
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster) (*loop.Loop[types.NamespacedName], error) {
	r := &reconciler{member: member, events: mgr.GetEventRecorder("member-net")}
	r.debouncer.Quiet, r.oldHub.Quiet = pendingDelay, oldHubDelay
	var err error
	if r.queue, err = loop.New(mgr, "internalserviceexport", r); err != nil {
		return nil, err
	}
	add := func(key types.NamespacedName) { r.queue.Add(key.Namespace, key) }
	member.OnExportChange(add)
	member.OnPublishFailure(func(write failedwrites.Write) { add(write.Service) })
	member.FailingCompanions.Subscribe(func(write failedwrites.Write) { add(write.Service) })
	member.UnreachablePods.Subscribe(add)
	member.TakenNodePorts.Subscribe(add)
	member.OnRecoveryChange(r.queue.Resync)
	member.Link.Subscribe(r.queue.Resync)
	return r.queue, nil
}

func (r *reconciler) Keys() []types.NamespacedName { return r.member.ExportKeys() }

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	export := r.member.Export(key)
	outcome := r.outcomeOf(key, export)
	wait := r.debouncer.Remaining(key, outcome.pending() || outcome.lacksService(), r.member.Clock.Now())
	if outcome.delayIsOver = wait == 0; wait > 0 {
		r.queue.AddAfter(wait, key)
	}
	lacksMinReady := export.HubLacksMinReady() && outcome.publishError == ""
	if wait := r.oldHub.Remaining(key, lacksMinReady, r.member.Clock.Now()); wait > 0 {
		r.queue.AddAfter(wait, key)
	} else {
		outcome.hubDropsMinReady = lacksMinReady
	}

	errs := []error{r.flagOutdated(ctx, export)}
	if fleet := export.Fleet.DeepCopy(); fleet != nil {
		if faults, changed := r.setStatus(&fleet.Status.Conditions, fleet.Generation, outcome, fleetReasons); changed {
			errs = append(errs, r.announce(fleet, faults, r.member.Exports.UpdateStatus(ctx, fleet)))
		}
	}
	if standard := export.Standard.DeepCopy(); standard != nil {
		if faults, changed := r.setStatus(&standard.Status.Conditions, standard.Generation, outcome, standardReasons); changed {
			errs = append(errs, r.announce(standard, faults, export.StandardKind.Current.UpdateStatus(ctx, standard)))
		}
	}
	err := r.failingStatuses.Note(key, key, key, errors.Join(errs...))
	r.warnOfUnshown(key, outcome)
	return errors.Join(err, r.removeMisnamed(ctx, key))
}

func (r *reconciler) outcomeOf(key types.NamespacedName, export state.Export) outcome {
	o := outcome{
		Export: export, nodes: nodeOutcomeOf(r.member, export), publishError: r.member.FailingExports.Cause(key),
		sliceError: cmp.Or(r.member.FailingSliceExports.Cause(key), r.member.FailingSliceRemovals.Cause(key)),
	}
	if hub := r.member.Hub(); hub != nil {
		o.hubError = hub.Recovery().HubFailure(key, func(record hubrecovery.Record) bool { return record == hubrecovery.ExportStatus })
	}
	return o
}

// warnOfUnshown records an event for a failure that no status can show.
func (r *reconciler) warnOfUnshown(key types.NamespacedName, o outcome) {
	named := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	var regarding client.Object = &netv1beta1.ServiceExport{ObjectMeta: named}
	reason, cause := netv1alpha1.ReasonWriteFailed, r.failingStatuses.Cause(key)
	switch {
	case o.Fleet != nil:
		regarding = o.Fleet
	case o.Standard != nil:
		regarding = o.Standard
	case o.OldStandard != nil:
		regarding = o.OldStandard
	case o.KeptDespiteCRDFault:
		regarding, reason, cause = &mcsv1beta1.ServiceExport{ObjectMeta: named}, o.CRDFault.Reason, standardFault(o.Export)
	case o.nodes.companionError != "":
		cause = "the export is deleted, but its node ports stay open: " + o.nodes.companionError
	case o.publishError+o.sliceError != "":
		cause = "the export is deleted, but its records cannot be removed from the hub: " + cmp.Or(o.publishError, o.sliceError)
	}
	if cause != "" {
		conditions.Warn(r.events, regarding, "Export", conditions.Problem{Reason: reason, Message: cause})
		r.queue.AddAfter(conditions.EventRenewal, key)
	}
}

// setStatus updates a ServiceExport's conditions in place, and returns the new faults and whether anything changed.
func (r *reconciler) setStatus(status *[]metav1.Condition, generation int64, o outcome, reasons reasonFunc) ([]conditions.Problem, bool) {
	existing := *status
	wanted, pending := o.conditions(existing, reasons)
	// A new export's Service is often created just after it.
	if mayPassSoon := pending || o.lacksService() && len(existing) == 0; mayPassSoon && !o.delayIsOver {
		return nil, false
	}
	*status = append(conditions.Replace(existing, generation, wanted...), notOurs(existing)...)
	r.member.Link.SetCondition(status, generation)
	return newFaults(existing, *status), !equality.Semantic.DeepEqual(existing, *status)
}

// announce records an event for each fault that a successful write has added.
func (r *reconciler) announce(object client.Object, faults []conditions.Problem, err error) error {
	if err == nil {
		for _, fault := range faults {
			conditions.Warn(r.events, object, "Export", fault)
		}
	}
	return err
}

func (r *reconciler) removeMisnamed(ctx context.Context, key types.NamespacedName) error {
	hub := r.member.Hub()
	if hub == nil {
		return nil
	}
	var errs []error
	for _, record := range hub.Exports.Find(records.ExportsByService, key.String()) {
		if record.Name != names.Record(key) {
			errs = append(errs, hub.Exports.Delete(ctx, record))
		}
	}
	return errors.Join(errs...)
}

// flagOutdated sets Degraded on a ServiceExport whose CRD is outdated. The other conditions may be another implementation's.
func (r *reconciler) flagOutdated(ctx context.Context, export state.Export) error {
	old := export.OldStandard
	if old == nil {
		return nil
	}
	shown := meta.FindStatusCondition(old.Status.Conditions, netv1alpha1.ConditionDegraded)
	fault := conditions.Problem{Reason: export.CRDFault.Reason, Message: standardFault(export)}
	wanted := conditions.FromProblem(netv1alpha1.ConditionDegraded, metav1.ConditionTrue, fault)
	// Only the hub can tell whether the export is kept. The oldest CRDs drop observedGeneration, so that is not compared.
	if shown != nil && shown.Reason == wanted.Reason && (shown.Message == wanted.Message || r.member.Hub() == nil) {
		return nil
	}
	updated := old.DeepCopy()
	wanted.ObservedGeneration = old.Generation
	meta.SetStatusCondition(&updated.Status.Conditions, wanted)
	return r.announce(old, []conditions.Problem{fault}, export.StandardKind.Old.UpdateStatus(ctx, updated))
}
