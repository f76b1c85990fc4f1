// Package internalserviceimport carries the hub's answer into the derived
// Service and the ServiceImports of both APIs.
package internalserviceimport

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/importslices"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/failedwrites"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=create;update;delete
// +kubebuilder:rbac:groups=networking.fleet.azure.com;multicluster.x-k8s.io,resources=serviceimports/status,verbs=update
// +kubebuilder:rbac:groups=multicluster.x-k8s.io,resources=serviceimports,verbs=create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

type reconciler struct {
	member *state.Cluster
	queue  *loop.Loop[types.NamespacedName]
	events conditions.Recorder

	failingServices, failingStandardImports, failingStatuses failedwrites.Writes[types.NamespacedName]
	// dropsEndpointSliceObjects is true while the standard's CRD lacks that status field, as v0.5.0 does.
	dropsEndpointSliceObjects atomic.Bool
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster) (err error) {
	r := &reconciler{member: member, events: mgr.GetEventRecorder("member-net")}
	if r.queue, err = loop.New(mgr, "internalserviceimport", r); err != nil {
		return err
	}
	add := func(key types.NamespacedName) { r.queue.Add(key.Namespace, key) }
	member.OnImportChange(add, r.queue.Resync)
	addFailed := func(write failedwrites.Write) { add(write.Service) }
	member.FailingSlices.Subscribe(addFailed)
	member.FailingRequests.Subscribe(addFailed)
	member.Overlaps.Subscribe(add)
	if !member.StandardAPI {
		return mgr.Add(manager.RunnableFunc(r.removeStandardImports))
	}
	return nil
}

func (r *reconciler) Keys() []types.NamespacedName { return r.member.ImportKeys() }

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	res := result{Import: r.member.Import(key), sliceError: r.member.FailingSlices.Cause(key)}
	res.overlap = importslices.FindOverlap(r.member, res.Import)
	var serviceErr error
	res.derived, serviceErr = r.syncDerived(ctx, res.Import)
	if problem, ok := errors.AsType[*conditions.Problem](serviceErr); ok && problem.Reason == netv1alpha1.ReasonIPFamilyNotSupported {
		res.unsupportedFamily, serviceErr = serviceErr.Error(), nil // Trying again changes nothing.
	}
	serviceErr = r.failingServices.Note(key, key, key, serviceErr)
	if res.serviceError = r.failingServices.Cause(key); serviceErr != nil && res.serviceError == "" {
		return serviceErr // It may be only a passing failure.
	}

	standard, standardErr := r.ensureStandardImport(ctx, res)
	standardErr = r.failingStandardImports.Note(key, key, key, standardErr)
	res.standardError = r.failingStandardImports.Cause(key)
	hub, now := r.member.Hub().ImportState(key), r.member.Clock.Now()
	res.upstream = res.CheckUpstream(hub, r.member.Link.Member(), r.member.FailingRequests.Cause(key), now)
	if res.upstream.RecheckAfter > 0 {
		r.queue.AddAfter(res.upstream.RecheckAfter, key)
	}

	statusErr := errors.Join(r.updateFleetStatus(ctx, res), r.updateStandardStatus(ctx, res, standard))
	statusErr = r.failingStatuses.Note(key, key, key, statusErr)
	r.warnOfUnshown(res, standard)
	return errors.Join(serviceErr, standardErr, statusErr)
}

// result is an import and what became of it.
type result struct {
	state.Import

	derived  *corev1.Service
	upstream imports.Upstream
	overlap  importslices.Overlap
	// The causes of what cannot be written in this cluster, if any.
	unsupportedFamily, serviceError, sliceError, standardError string
}

// syncDerived returns the derived Service as it now is, which is nil if there is none to use.
func (r *reconciler) syncDerived(ctx context.Context, i state.Import) (*corev1.Service, error) {
	served := len(i.Service.Clusters) > 0
	withdrawsDerived := i.Decided && !served && i.Derived != nil && !i.Claimed
	withdrawsStandard := i.Decided && !i.Service.Standard && (i.Standard != nil || i.OldStandard != nil)
	if i.Answered && (withdrawsDerived || withdrawsStandard) {
		if err := i.Hub.Verify(ctx); err != nil {
			return i.Derived, err
		}
	}

	// DNS stops giving out an address before the address stops working.
	var standardErr error
	if withdrawsStandard {
		standardErr = errors.Join(i.StandardKind.Current.Delete(ctx, i.Standard), i.StandardKind.Old.Delete(ctx, i.OldStandard))
	}
	derived, err := i.Derived, error(nil)
	switch {
	case served:
		if derived, err = r.ensureDerived(ctx, i); err == nil && derived != nil {
			derived, err = r.replaceDroppedDistribution(ctx, derived, i.Service.TrafficDistribution)
		}
	case standardErr != nil:
	case withdrawsDerived:
		derived, err = nil, r.member.Services.Delete(ctx, i.Derived)
	case i.Decided && derived != nil:
		// The ports of a service that nobody exports stay, for the load balancer's sake.
		kept := derived.DeepCopy()
		i.Remember(&kept.ObjectMeta)
		_, err = r.updateDerived(ctx, derived, kept)
	}
	return derived, cmp.Or(err, standardErr)
}

// warnOfUnshown records an event for a fault that no status can show. Standard may be nil.
func (r *reconciler) warnOfUnshown(res result, standard *mcsv1beta1.ServiceImport) {
	var regarding client.Object = &mcsv1beta1.ServiceImport{ObjectMeta: metav1.ObjectMeta{Namespace: res.Key.Namespace, Name: res.Key.Name}}
	reason, note := netv1alpha1.ReasonWriteFailed, r.failingStatuses.Cause(res.Key)
	switch other := res.StandardKind.Current.Get(res.Key); {
	case res.Foreign && other != nil:
		regarding, reason, note = other, netv1alpha1.ReasonFailed, "the service is not imported through the standard API, "+
			"since fleetnet did not make this ServiceImport; remove it, or run member-net with --standard-api=false"
	case res.Fleet != nil:
		regarding = res.Fleet
	case standard != nil:
		regarding = standard
	case res.OldStandard != nil && res.StandardFault != nil:
		regarding, reason, note = res.OldStandard, res.StandardFault.Reason, res.faults().Message()
	case res.StandardFault != nil:
		reason, note = res.StandardFault.Reason, res.faults().Message()
	case !res.Claimed:
		note = res.faults().Message()
	}
	if note != "" {
		conditions.Warn(r.events, regarding, "Import", conditions.Problem{Reason: reason, Message: note})
		r.queue.AddAfter(conditions.EventRenewal, res.Key)
	}
}
