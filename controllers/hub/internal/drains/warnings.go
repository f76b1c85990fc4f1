package drains

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/hub/internal/members"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// warningReconciler reports a drain annotation that cannot be read, on the namespace that has it. Its key is that namespace.
type warningReconciler struct {
	members *members.Registry
	events  conditions.Recorder
	queue   *loop.Loop[types.NamespacedName]
}

func setupWarnings(mgr manager.Manager, registry *members.Registry) (err error) {
	r := &warningReconciler{members: registry, events: mgr.GetEventRecorder("hub-net")}
	if r.queue, err = loop.New(mgr, "drainwarnings", r); err != nil {
		return err
	}
	registry.Subscribe(func(member string) { r.queue.Add("", types.NamespacedName{Name: names.MemberNamespace(member)}) })
	return nil
}

func (r *warningReconciler) Keys() []types.NamespacedName { return r.members.Namespaces.Keys() }

func (r *warningReconciler) Reconcile(_ context.Context, key types.NamespacedName) error {
	namespace := r.members.Namespaces.Get(key)
	if member, _ := r.members.ByNamespace(key.Name); namespace != nil && member.DrainProblem != "" {
		problem := conditions.Problem{Reason: netv1alpha1.ReasonInvalidAnnotation, Message: member.DrainProblem}
		conditions.Warn(r.events, namespace, "Drain", problem)
		r.queue.AddAfter(conditions.EventRenewal, key)
	}
	return nil
}
