// Package endpointslice publishes each slice of an exported Service as an EndpointSliceExport on the hub.
package endpointslice

import (
	"cmp"
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

type reconciler struct {
	member *state.Cluster
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster) (*loop.Loop[types.NamespacedName], error) {
	r := &reconciler{member: member}
	queue, err := loop.New(mgr, "endpointslice", r)
	if err != nil {
		return nil, err
	}
	member.Slices.Subscribe(func(old, current *discoveryv1.EndpointSlice) {
		slice := cmp.Or(current, old)
		key := client.ObjectKeyFromObject(slice)
		member.ForgetSlice(key)
		if service, ok := state.ServiceOf(slice); ok && member.HasExport(service) {
			queue.Add(service.String(), key)
		}
	})
	member.OnExportChange(func(service types.NamespacedName) { queue.Add("exports", r.slicesOf(service)...) })
	member.OnHub(func(hub *state.Hub) {
		hub.SliceExports.OnChange(func(record *netv1alpha1.EndpointSliceExport) { queue.AddEcho(record.Spec.EndpointSliceReference.Key()) })
	})
	member.Link.Subscribe(queue.Resync)
	return queue, nil
}

func (r *reconciler) slicesOf(service types.NamespacedName) (keys []types.NamespacedName) {
	for _, slice := range r.member.OwnSlices(service) {
		keys = append(keys, client.ObjectKeyFromObject(slice))
	}
	return keys
}

func (r *reconciler) Keys() (keys []types.NamespacedName) {
	for _, service := range r.member.ExportKeys() {
		keys = append(keys, r.slicesOf(service)...)
	}
	return keys
}

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	pass := r.member.FailingSliceExports.Begin(key)
	defer pass.End()
	hub := r.member.Hub()
	cached, export := r.member.ExportedSlice(key)
	if cached == nil {
		r.member.ForgetSlice(key)
	}
	if cached == nil || hub == nil {
		return nil
	}
	record := hub.KeyOf(names.Record(key))
	return pass.Track(export.Spec.ServiceReference.Key(), record, func() error {
		spec, err := r.member.SliceSpec(ctx, cached, export)
		if spec == nil {
			return err
		}
		return hub.PublishSlice(ctx, record, spec)
	})()
}
