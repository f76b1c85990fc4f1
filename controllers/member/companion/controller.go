// Package companion keeps a NodePort Service beside each Service whose nodes are exported.
// Package companions says what it looks like, and package nodeexport publishes its ports.
package companion

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/fleetnet/fleetnet/controllers/member/internal/companions"
	"github.com/fleetnet/fleetnet/controllers/member/internal/exports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=create;update;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=create;update;delete

const (
	// openingTime lets Kubernetes give a new companion its slices, and kube-proxy open its ports, before others call them.
	openingTime = 2 * time.Second
	// withdrawalGrace is the most that a companion outlives an export that was withdrawn.
	withdrawalGrace = 10 * time.Second
)

type reconciler struct {
	member *state.Cluster
	queue  *loop.Loop[types.NamespacedName]
	// grace is how long a companion stays after a switch to pods. Load balancers need several writes to move to another port.
	grace    time.Duration
	memories sync.Map // Service key to *memory.
}

// memory is what one reconcile of a Service leaves for the next.
type memory struct {
	// service is the exported Service with its selector, which the cache drops. It was read when the cache had cachedVersion.
	service       *corev1.Service
	cachedVersion string
	// opensAt is when a new companion's ports may be published, and uncalledSince when the hub had the last of them withdrawn.
	opensAt, uncalledSince time.Time
	refusals               refusals
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, member *state.Cluster, grace time.Duration) (err error) {
	r := &reconciler{member: member, grace: grace}
	if r.queue, err = loop.New(mgr, "companion", r); err != nil {
		return err
	}
	add := func(service types.NamespacedName) { r.queue.Add(service.Namespace, service) }
	member.OnExportChange(add)
	member.Services.OnChange(func(service *corev1.Service) {
		if key, ok := companions.Of(service); ok {
			add(key)
		} else if key := client.ObjectKeyFromObject(service); r.knows(key) {
			add(key)
		}
	})
	member.Services.Subscribe(func(old, _ *corev1.Service) {
		if mayFreeAPort := old != nil && exports.NodePortsOf(old).AreOpen(); mayFreeAPort {
			r.queue.Add("pins", member.TakenNodePorts.Services()...)
		}
	})
	member.Slices.OnChange(func(slice *discoveryv1.EndpointSlice) {
		if key, ok := companions.Of(slice); ok {
			r.queue.AddEcho(key)
		} else if key, ok := state.ServiceOf(slice); ok && r.knows(key) {
			add(key)
		}
	})
	member.Link.Subscribe(r.queue.Resync)
	return nil
}

func (r *reconciler) knows(key types.NamespacedName) bool {
	_, known := r.memories.Load(key)
	return known
}

func (r *reconciler) Keys() []types.NamespacedName {
	return append(r.member.ExportKeys(), r.member.ServicesWithCompanions()...)
}

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	export, companion := r.member.Export(key), r.member.Companion(key)
	// No port is opened for an export that the hub may yet refuse.
	if companion == nil && (!export.NeedsCompanion() || !export.IsAdmitted()) {
		return r.member.FailingCompanions.Note(key, key, key, r.remove(ctx, key, nil))
	}
	stored, _ := r.memories.LoadOrStore(key, &memory{})
	m := stored.(*memory)
	if r.graceIsOver(m, export) {
		return r.member.FailingCompanions.Note(key, key, key, r.remove(ctx, key, companion))
	}

	companion, err := r.ensure(ctx, m, export, companion)
	if companion != nil {
		err = errors.Join(err, r.copySlices(ctx, key, companion))
	}
	err = r.member.FailingCompanions.Note(key, key, key, err)
	if mayPass := err != nil && r.member.FailingCompanions.Cause(key) == ""; mayPass {
		return err
	}
	if wait := m.opensAt.Sub(r.member.Clock.Now()); wait > 0 {
		r.queue.AddAfter(wait, key)
	} else {
		r.member.SetNodePorts(key, exports.NodePortsOf(companion))
	}
	return err
}

// graceIsOver reports whether importers and load balancers have had their time to stop calling a companion that is not needed.
func (r *reconciler) graceIsOver(m *memory, export state.Export) bool {
	now, hub := r.member.Clock.Now(), r.member.Hub()
	// Importers keep what they have while this cluster cannot tell the hub otherwise.
	mayBePublished := hub == nil && !export.Leaving || hub != nil && len(hub.NodeRecords(export.Key)) > 0
	isRefused := export.HubHasAnswered() && !export.IsAdmitted()
	if !isRefused && (export.NeedsCompanion() || export.NoLastGoodSpec || mayBePublished) {
		m.uncalledSince = time.Time{}
		return false
	}
	if m.uncalledSince.IsZero() {
		m.uncalledSince = now
	}
	grace := r.grace
	if export.Spec == nil || isRefused {
		grace = min(grace, withdrawalGrace)
	}
	left := grace - now.Sub(m.uncalledSince)
	if left > 0 {
		r.queue.AddAfter(left, export.Key)
	}
	return left <= 0
}

// remove takes a companion that may be nil.
func (r *reconciler) remove(ctx context.Context, key types.NamespacedName, companion *corev1.Service) error {
	err := r.member.Services.Delete(ctx, companion)
	for _, slice := range r.member.CompanionSlices(key) {
		err = errors.Join(err, r.member.Slices.Delete(ctx, slice))
	}
	if err == nil {
		r.memories.Delete(key)
		r.member.TakenNodePorts.Set(key, nil)
		r.member.ForgetNodePorts(key)
	}
	return err
}

// copySlices gives the companion the endpoints that no selector finds, such as all those of a Service that has none.
func (r *reconciler) copySlices(ctx context.Context, key types.NamespacedName, companion *corev1.Service) error {
	own, err := r.member.OwnEndpoints(ctx, key)
	if err != nil {
		return err
	}
	unwanted := map[string]*discoveryv1.EndpointSlice{}
	for _, slice := range r.member.CompanionSlices(key) {
		unwanted[slice.Name] = slice
	}
	var writes loop.Writes
	for _, source := range own {
		if !companions.NeedsCopy(companion, source) {
			continue
		}
		name := companions.CopyName(key, source)
		existing := unwanted[name]
		delete(unwanted, name)
		switch wanted := companions.Copy(existing, companion, source); {
		case existing == nil:
			writes.Go(func() error { return r.member.Slices.Create(ctx, wanted) })
		case !companions.SameSlice(existing, wanted):
			writes.Go(func() error { return r.member.Slices.UpdateUntracked(ctx, wanted) })
		}
	}
	_ = writes.Wait() // The next call returns these errors too.
	for _, slice := range unwanted {
		writes.Go(func() error { return r.member.Slices.Delete(ctx, slice) })
	}
	return writes.Wait()
}
