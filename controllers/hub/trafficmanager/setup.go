// Package trafficmanager keeps Azure Traffic Manager as TrafficManagerProfiles and TrafficManagerBackends describe it.
// It runs as "hub-net traffic-manager", with an Azure identity of its own.
//
// A profile and all of its backends are one unit of work, so writes to one profile never overlap:
//
//  1. profile.go finds, creates, updates or deletes the profile in Azure.
//  2. claims.go gathers what the hub knows of each exporter, and verdict.go says whether that is fit for an endpoint.
//  3. plan.go chooses each endpoint's weight, handover.go whether it must still serve, and endpoints.go writes what differs.
//  4. status.go reports it.
//
// Members say nothing of their public IPs until requests.go asks them.
package trafficmanager

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/controllers/hub/internal/members"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/failedwrites"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
	"github.com/fleetnet/fleetnet/internal/kube/store"
	"github.com/fleetnet/fleetnet/internal/program"
	"github.com/fleetnet/fleetnet/internal/rules/liveness"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// +kubebuilder:rbac:groups=networking.fleet.azure.com,resources=trafficmanagerprofiles;trafficmanagerbackends,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=networking.fleet.azure.com,resources=trafficmanagerprofiles/status;trafficmanagerbackends/status,verbs=update
// +kubebuilder:rbac:groups=networking.fleet.azure.com,resources=internalserviceexports,verbs=list;watch;patch
// +kubebuilder:rbac:groups=networking.fleet.azure.com,resources=endpointsliceexports,verbs=list;watch
// +kubebuilder:rbac:groups=cluster.kubernetes-fleet.io,resources=internalmemberclusters,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

type (
	profile      = netv1beta1.TrafficManagerProfile
	backend      = netv1beta1.TrafficManagerBackend
	exportRecord = netv1alpha1.InternalServiceExport
	sliceRecord  = netv1alpha1.EndpointSliceExport
)

func profileOf(b *backend) types.NamespacedName {
	return types.NamespacedName{Namespace: b.Namespace, Name: b.Spec.Profile.Name}
}

func serviceOf(b *backend) types.NamespacedName {
	return types.NamespacedName{Namespace: b.Namespace, Name: b.Spec.Backend.Name}
}

var (
	backendsByProfile = store.Index[*backend]{Name: "profile", Value: func(b *backend) string { return profileOf(b).String() }}
	backendsByService = store.Index[*backend]{Name: "service", Value: func(b *backend) string { return serviceOf(b).String() }}
)

// hub is the hub as both controllers see it.
type hub struct {
	profiles *store.Store[*profile]
	backends *store.Store[*backend]
	exports  *store.Store[*exportRecord]
	// slices are trimmed, as CacheOptions says.
	slices  *store.Store[*sliceRecord]
	members *members.Registry
	live    client.Reader
	// failingRequests are filed under the service.
	failingRequests failedwrites.Writes[types.NamespacedName]
}

// CacheOptions are what the manager's cache must be made with. Of a slice it keeps only whether it has a ready endpoint.
func CacheOptions() cache.Options {
	trim := func(item any) (any, error) {
		if slice, ok := item.(*sliceRecord); ok {
			var kept []netv1alpha1.Endpoint
			if slices.ContainsFunc(slice.Spec.Endpoints, func(e netv1alpha1.Endpoint) bool { return records.Ready(e.Conditions) }) {
				kept = []netv1alpha1.Endpoint{{}}
			}
			slice.ManagedFields, slice.Annotations = nil, nil
			slice.Spec = netv1alpha1.EndpointSliceSpec{OwnerServiceReference: slice.Spec.OwnerServiceReference, Endpoints: kept}
		}
		return item, nil
	}
	return cache.Options{ByObject: map[client.Object]cache.ByObject{&sliceRecord{}: {Transform: trim}}}
}

func hasReadyEndpoint(slice *sliceRecord) bool { return slice != nil && len(slice.Spec.Endpoints) > 0 }

// Options are the controllers' settings.
type Options struct {
	// Resync is how often they read Azure again, to put right what others have changed.
	Resync time.Duration
	// Groups limits the members whose hub namespace sets no limit.
	Groups DefaultGroups
}

// Setup adds the controllers to the manager.
func Setup(ctx context.Context, mgr manager.Manager, azure tm.Client, options Options) error {
	h, err := watchHub(ctx, mgr)
	if err != nil {
		return err
	}
	r := &reconciler{hub: h, azure: azure, resync: options.Resync, defaultGroups: options.Groups, fitIPs: utilcache.NewExpiring()}
	if r.queue, err = loop.New(mgr, "trafficmanager", r); err != nil {
		return err
	}
	r.subscribe()
	return errors.Join(mgr.Add(h.members), setupRequests(mgr, h), metrics.Registry.Register(collector{h, mgr.Elected()}))
}

func watchHub(ctx context.Context, mgr manager.Manager) (*hub, error) {
	live, err := program.NewLiveClient(mgr)
	if err != nil {
		return nil, err
	}
	h, informers := &hub{live: live}, mgr.GetCache()
	var errs [5]error
	// hub-net decides who is stale, and says so in each member's view. This registry only learns who has published.
	h.members, errs[0] = members.New(ctx, informers, live, liveness.Off, clock.RealClock{})
	h.profiles, errs[1] = store.FromCache(ctx, informers, live, &profile{})
	h.backends, errs[2] = store.FromCache(ctx, informers, live, &backend{}, backendsByProfile, backendsByService)
	h.exports, errs[3] = store.FromCache(ctx, informers, live, &exportRecord{}, records.ExportsByService)
	h.slices, errs[4] = store.FromCache(ctx, informers, live, &sliceRecord{}, records.SliceExportsByService)
	return h, errors.Join(errs[:]...)
}

// subscribe passes over the echoes of the controller's own writes, since each reconcile costs a read from Azure.
func (r *reconciler) subscribe() {
	serviceChanged := func(origin string, service types.NamespacedName) {
		for _, b := range r.backends.Find(backendsByService, service.String()) {
			r.queue.Add(origin, profileOf(b))
		}
	}
	memberChanged := func(member string) {
		for _, b := range r.backends.All() {
			isOfMember := func(e netv1beta1.TrafficManagerEndpoint) bool { return e.From.Cluster == member }
			if r.exportOf(member, serviceOf(b)) != nil || slices.ContainsFunc(b.Status.Endpoints, isOfMember) {
				r.queue.Add(names.MemberNamespace(member), profileOf(b))
			}
		}
	}
	r.profiles.Subscribe(func(old, current *profile) {
		if p := cmp.Or(current, old); old == nil || current == nil || respecified(old, current) {
			r.queue.Add(p.Namespace, client.ObjectKeyFromObject(p))
		}
	})
	r.backends.Subscribe(func(old, current *backend) {
		if b := cmp.Or(current, old); old == nil || current == nil || respecified(old, current) {
			r.queue.Add(b.Namespace, profileOf(b))
		}
	})
	r.exports.OnChange(func(record *exportRecord) { serviceChanged(record.Namespace, record.Spec.ServiceReference.Key()) })
	r.failingRequests.Subscribe(func(write failedwrites.Write) { serviceChanged(write.Object.Namespace, write.Service) })
	r.slices.Subscribe(func(old, current *sliceRecord) {
		if slice := cmp.Or(current, old); hasReadyEndpoint(old) != hasReadyEndpoint(current) {
			serviceChanged(slice.Namespace, slice.Spec.OwnerServiceReference.Key())
		}
	})
	r.members.Subscribe(memberChanged)
	r.members.Memberships.Subscribe(func(old, current *clusterv1beta1.InternalMemberCluster) {
		viewChanged := old != nil && current != nil && !maps.Equal(old.Annotations, current.Annotations)
		if viewChanged && hubrecovery.ViewOf(old).Stale != hubrecovery.ViewOf(current).Stale {
			memberChanged(current.Name)
		}
	})
}

// respecified also holds when a deletion begins, which raises the generation.
func respecified(old, current client.Object) bool {
	return old.GetUID() != current.GetUID() || old.GetGeneration() != current.GetGeneration()
}

// exportOf returns a member's record of a service, or nil.
func (h *hub) exportOf(member string, service types.NamespacedName) *exportRecord {
	return h.exports.Get(types.NamespacedName{Namespace: names.MemberNamespace(member), Name: names.Record(service)})
}
