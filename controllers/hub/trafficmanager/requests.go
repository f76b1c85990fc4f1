package trafficmanager

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// requestReconciler asks for the frontends of the services that a backend names, and of no others.
// So a fleet without backends makes no call to Azure for Traffic Manager.
type requestReconciler struct{ *hub }

func setupRequests(mgr manager.Manager, h *hub) error {
	queue, err := loop.New(mgr, "frontendrequest", requestReconciler{h})
	if err != nil {
		return err
	}
	h.backends.OnChange(func(b *backend) { queue.Add(b.Namespace, serviceOf(b)) })
	h.exports.OnChange(func(record *exportRecord) { queue.Add(record.Namespace, record.Spec.ServiceReference.Key()) })
	return nil
}

func (r requestReconciler) Keys() (services []types.NamespacedName) {
	for _, record := range r.exports.All() {
		services = append(services, record.Spec.ServiceReference.Key())
	}
	return services
}

func (r requestReconciler) Reconcile(ctx context.Context, service types.NamespacedName) error {
	wanted := len(r.backends.Find(backendsByService, service.String())) > 0
	pass := r.failingRequests.Begin(service)
	defer pass.End()
	var writes loop.Writes
	for _, record := range r.exports.Find(records.ExportsByService, service.String()) {
		if tm.FrontendRequested(record) == wanted {
			continue
		}
		changed := record.DeepCopy()
		if delete(changed.Annotations, netv1alpha1.AnnotationFrontendRequested); wanted {
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, netv1alpha1.AnnotationFrontendRequested, "true")
		}
		// Without the lock, removing the last annotation would also remove one that mcs has just added.
		patch := client.MergeFromWithOptions(record, client.MergeFromWithOptimisticLock{})
		writes.Go(pass.Track(service, client.ObjectKeyFromObject(record), func() error { return r.exports.Patch(ctx, changed, patch) }))
	}
	return writes.Wait()
}
