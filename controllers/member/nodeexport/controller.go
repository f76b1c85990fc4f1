// Package nodeexport publishes the nodes of each Service that is exported through node ports, as EndpointSliceExports on
// the hub. It works on a whole Service at once, because the pods of one node may lie in several slices.
package nodeexport

import (
	"context"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/exports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/failedwrites"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

type reconciler struct {
	member *state.Cluster
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster) (*loop.Loop[types.NamespacedName], error) {
	queue, err := loop.New(mgr, "nodeexport", &reconciler{member: member})
	if err != nil {
		return nil, err
	}
	add := func(service types.NamespacedName) { queue.Add(service.String(), service) }
	member.OnExportChange(add)
	member.OnNodeChange(add)
	member.Slices.OnChange(func(slice *discoveryv1.EndpointSlice) {
		if service, ok := state.ServiceOf(slice); ok && member.HasExport(service) && member.NodePorts(service).AreOpen() {
			add(service)
		}
	})
	member.OnHub(func(hub *state.Hub) {
		hub.SliceExports.OnChange(func(record *netv1alpha1.EndpointSliceExport) {
			if exports.IsNodeRecord(record) {
				queue.AddEcho(record.Spec.OwnerServiceReference.Key())
			}
		})
	})
	member.Link.Subscribe(queue.Resync)
	return queue, nil
}

func (r *reconciler) Keys() []types.NamespacedName {
	keys := r.member.ExportKeys()
	if hub := r.member.Hub(); hub != nil {
		for _, record := range hub.SliceExports.All() {
			if exports.IsNodeRecord(record) {
				keys = append(keys, record.Spec.OwnerServiceReference.Key())
			}
		}
	}
	return keys
}

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	// The failures lie among those of pods' records, under a key that no slice has.
	pass := r.member.FailingSliceExports.Begin(types.NamespacedName{Namespace: key.Namespace, Name: names.NodeSlice(key.Name, "", 0)})
	defer pass.End()
	hub, export := r.member.Hub(), r.member.Export(key)

	var specs []*netv1alpha1.EndpointSliceSpec
	var unreachable *conditions.Problem
	if export.Spec != nil && r.member.Publishing(export).Nodes {
		var err error
		if specs, unreachable, err = r.member.NodeSpecs(ctx, export); err != nil {
			return err
		}
	}
	r.member.UnreachablePods.Set(key, unreachable)
	if sameSession := hub == r.member.Hub(); hub == nil || !sameSession {
		return nil
	}
	return publish(ctx, hub, pass, export, specs)
}

// publish removes records last, since a node or a port may have moved to another.
func publish(
	ctx context.Context, hub *state.Hub, pass failedwrites.Pass[types.NamespacedName], export state.Export,
	specs []*netv1alpha1.EndpointSliceSpec,
) error {
	var writes loop.Writes
	unwanted := hub.NodeRecords(export.Key)
	for _, spec := range specs {
		key := hub.KeyOf(names.Record(spec.EndpointSliceReference.Key()))
		unwanted = slices.DeleteFunc(unwanted, func(record *netv1alpha1.EndpointSliceExport) bool { return record.Name == key.Name })
		if !differsOnlyInDroppedFields(hub.SliceExports.Get(key), spec, export) {
			writes.Go(pass.Track(export.Key, key, func() error { return hub.PublishSlice(ctx, key, spec) }))
		}
	}
	_ = writes.Wait() // The next call returns these errors too. A record that cannot be written keeps no dead node in service.
	for _, record := range unwanted {
		writes.Go(pass.Track(export.Key, client.ObjectKeyFromObject(record), func() error { return hub.SliceExports.Delete(ctx, record) }))
	}
	return writes.Wait()
}

// differsOnlyInDroppedFields keeps a record, which may be nil, from being written without end to a hub whose CRDs know nothing of nodes.
func differsOnlyInDroppedFields(existing *netv1alpha1.EndpointSliceExport, spec *netv1alpha1.EndpointSliceSpec, export state.Export) bool {
	if hubKeepsKind := export.Record != nil && export.Record.Spec.Endpoints != ""; existing == nil || existing.Spec.Nodes || hubKeepsKind {
		return false
	}
	stored := spec.DeepCopy()
	stored.Nodes = false
	for i := range stored.Endpoints {
		stored.Endpoints[i].ReadyPods = 0
	}
	return records.SameSlice(&existing.Spec, stored)
}
