// Package serviceexport publishes each valid ServiceExport as an InternalServiceExport on the hub.
package serviceexport

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// oldHubRetry is how often to offer a hub a field that it has dropped. No event tells a member that the hub's CRDs have changed.
const oldHubRetry = 30 * time.Second

type reconciler struct {
	member *state.Cluster
	queue  *loop.Loop[types.NamespacedName]
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster) (*loop.Loop[types.NamespacedName], error) {
	r := &reconciler{member: member}
	queue, err := loop.New(mgr, "serviceexport", r)
	if err != nil {
		return nil, err
	}
	r.queue = queue
	member.OnExportChange(func(key types.NamespacedName) { queue.Add(key.Namespace, key) })
	member.Link.Subscribe(queue.Resync)
	return queue, nil
}

func (r *reconciler) Keys() []types.NamespacedName { return r.member.ExportKeys() }

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	hub := r.member.Hub()
	export := r.member.Export(key)
	r.member.RememberLastGood(export)
	var err error
	if sameSession := hub == r.member.Hub(); hub != nil && sameSession {
		err = r.publish(ctx, hub, export)
	}
	if export.HubLacksMinReady() {
		r.queue.AddAfter(oldHubRetry, key)
	}
	return r.member.FailingExports.Note(key, key, key, err)
}

func (r *reconciler) publish(ctx context.Context, hub *state.Hub, export state.Export) error {
	if export.NoLastGoodSpec {
		return conditions.Problemf(netv1alpha1.ReasonFailed,
			"the export is not valid and the hub has lost its last good value, so importers keep the endpoints that they had; correct it")
	}
	if export.Spec == nil {
		return hub.Exports.Delete(ctx, export.Record)
	}
	spec := *export.Spec
	if export.Record == nil || export.RecordIsOutdated() {
		if err := hub.Exports.Delete(ctx, export.Record); err != nil {
			return err
		}
		spec.ServiceReference.ExportedSince = export.ClaimedAge(r.member.Clock.Now())
		return hub.Exports.Create(ctx, &netv1alpha1.InternalServiceExport{
			ObjectMeta: metav1.ObjectMeta{Namespace: hub.Key.Namespace, Name: names.Record(export.Key)}, Spec: spec,
		})
	}
	spec.ServiceReference.ExportedSince = export.Record.Spec.ServiceReference.ExportedSince
	if equality.Semantic.DeepEqual(export.Record.Spec, spec) {
		return nil
	}
	changed := export.Record.DeepCopy()
	changed.Spec = spec
	return hub.Exports.Update(ctx, changed)
}
