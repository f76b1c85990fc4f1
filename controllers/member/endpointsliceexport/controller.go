// Package endpointsliceexport removes the EndpointSliceExports of pods whose source has gone or is no longer exported.
package endpointsliceexport

import (
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/exports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// reconciler's key is the record's name.
type reconciler struct {
	member *state.Cluster
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster) (*loop.Loop[string], error) {
	queue, err := loop.New(mgr, "endpointsliceexport", &reconciler{member: member})
	if err != nil {
		return nil, err
	}
	member.Slices.Subscribe(func(old, _ *discoveryv1.EndpointSlice) {
		if old == nil {
			return
		}
		service, ok := state.ServiceOf(old)
		if key := client.ObjectKeyFromObject(old); ok && member.HasExport(service) && !isExported(member, key) {
			queue.Add(service.String(), names.Record(key))
		}
	})
	member.OnExportChange(func(service types.NamespacedName) {
		if hub := member.Hub(); hub != nil {
			queue.Add("exports", recordNames(hub.SliceExports.Find(records.SliceExportsByService, service.String()))...)
		}
	})
	member.OnHub(func(hub *state.Hub) {
		hub.SliceExports.OnChange(func(record *netv1alpha1.EndpointSliceExport) { queue.AddEcho(record.Name) })
	})
	member.Link.Subscribe(queue.Resync)
	return queue, nil
}

func isExported(member *state.Cluster, slice types.NamespacedName) bool {
	exported, _ := member.ExportedSlice(slice)
	return exported != nil
}

func recordNames(exports []*netv1alpha1.EndpointSliceExport) (keys []string) {
	for _, record := range exports {
		keys = append(keys, record.Name)
	}
	return keys
}

func (r *reconciler) Keys() []string {
	if hub := r.member.Hub(); hub != nil {
		return recordNames(hub.SliceExports.All())
	}
	return nil
}

func (r *reconciler) Reconcile(ctx context.Context, name string) error {
	pass := r.member.FailingSliceRemovals.Begin(name)
	defer pass.End()
	hub := r.member.Hub()
	if hub == nil {
		return nil
	}
	record := hub.SliceExports.Get(hub.KeyOf(name))
	if record == nil || exports.IsNodeRecord(record) {
		return nil
	}
	if source := record.Spec.EndpointSliceReference.Key(); name == names.Record(source) && isExported(r.member, source) {
		return nil
	}
	if sameSession := hub == r.member.Hub(); !sameSession {
		return nil // Without the hub, the export was not known to be switching.
	}
	service := record.Spec.OwnerServiceReference.Key()
	return pass.Track(service, client.ObjectKeyFromObject(record), func() error { return hub.SliceExports.Delete(ctx, record) })()
}
