package state

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/internal/kube/store"
	"github.com/fleetnet/fleetnet/internal/rules/fill"
)

// Indexes of what fills users' Services.
var (
	fillSlices = store.Index[*discoveryv1.EndpointSlice]{Name: "filled", Value: func(slice *discoveryv1.EndpointSlice) string {
		return indexValue(imports.FilledBy(slice))
	}}
	servicesByImport = store.Index[*corev1.Service]{Name: "import", Value: func(service *corev1.Service) string {
		return indexValue(importRequestedBy(service))
	}}
	statusSlicesByImport = store.Index[*discoveryv1.EndpointSlice]{Name: "in-force", Value: func(slice *discoveryv1.EndpointSlice) string {
		return indexValue(importInForce(slice))
	}}
)

func importRequestedBy(service *corev1.Service) (types.NamespacedName, bool) {
	name := fill.Requested(service)
	return types.NamespacedName{Namespace: service.Namespace, Name: name}, name != "" && !imports.IsOurs(service)
}

func importInForce(slice *discoveryv1.EndpointSlice) (types.NamespacedName, bool) {
	if !imports.IsFillStatus(slice) {
		return types.NamespacedName{}, false
	}
	status, _ := fill.StatusOf(slice)
	return types.NamespacedName{Namespace: slice.Namespace, Name: status.Import}, status.Import != ""
}

// fillMemory holds each Service's settings, which then outlast an edit or the deletion of the slice that stores them.
type fillMemory struct {
	mu        sync.Mutex
	byService map[types.NamespacedName]fill.Settings
	byImport  map[types.NamespacedName]sets.Set[string]
	// subscribers are told of an import that one Service fewer has in force.
	subscribers []func(types.NamespacedName)
}

// AsksToBeFilled returns a user's Service if it has any annotation that package fill reads, and otherwise nil.
func (c *Cluster) AsksToBeFilled(key types.NamespacedName) *corev1.Service {
	if service := c.Services.Get(key); service != nil && asksToBeFilled(service) {
		return service
	}
	return nil
}

func asksToBeFilled(service *corev1.Service) bool {
	return !imports.IsOurs(service) && fill.Annotations(service) != nil
}

// FillSlices returns the slices that we have made for a user's Service, the one with its status included.
func (c *Cluster) FillSlices(service types.NamespacedName) []*discoveryv1.EndpointSlice {
	return c.Slices.Find(fillSlices, service.String())
}

// fillSlicesOf returns those of some Services' slices that hold an import's endpoints.
func (c *Cluster) fillSlicesOf(imported types.NamespacedName, services []types.NamespacedName) (holding []*discoveryv1.EndpointSlice) {
	for service := range sets.New(services...) {
		holding = append(holding, c.FillSlices(service)...)
	}
	return slices.DeleteFunc(holding, func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Annotations[netv1alpha1.AnnotationImport] != imported.Name
	})
}

// LastFill returns the settings that were last in force for a user's Service.
func (c *Cluster) LastFill(service types.NamespacedName) fill.Settings {
	c.fills.mu.Lock()
	settings, remembered := c.fills.byService[service]
	c.fills.mu.Unlock()
	if stored := c.Slices.Get(imports.FillStatusKey(service)); !remembered && stored != nil {
		status, _ := fill.StatusOf(stored)
		return status.Settings
	}
	return settings
}

// RememberFill takes the settings that are now in force. Only the leader may call it: a standby would miss changes.
func (c *Cluster) RememberFill(service types.NamespacedName, settings fill.Settings) {
	if released, ok := c.fills.set(service, settings); ok {
		for _, notify := range c.fills.subscribers {
			notify(released)
		}
	}
}

func (m *fillMemory) set(service types.NamespacedName, settings fill.Settings) (former types.NamespacedName, released bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byService == nil {
		m.byService, m.byImport = map[types.NamespacedName]fill.Settings{}, map[types.NamespacedName]sets.Set[string]{}
	}
	former = types.NamespacedName{Namespace: service.Namespace, Name: m.byService[service].Import}
	delete(m.byService, service)
	if m.byImport[former].Delete(service.Name).Len() == 0 {
		delete(m.byImport, former)
	}
	if settings.Import != "" {
		current := types.NamespacedName{Namespace: service.Namespace, Name: settings.Import}
		m.byService[service], m.byImport[current] = settings, sets.New(service.Name).Union(m.byImport[current])
	}
	return former, former.Name != "" && former.Name != settings.Import
}

// FilledFrom lists, with repeats, the users' Services that ask for an import or, as after a typo in its name, still have it in force.
func (c *Cluster) FilledFrom(imported types.NamespacedName) (services []types.NamespacedName) {
	for _, service := range c.Services.Find(servicesByImport, imported.String()) {
		services = append(services, client.ObjectKeyFromObject(service))
	}
	for _, slice := range c.Slices.Find(statusSlicesByImport, imported.String()) {
		service, _ := imports.FilledBy(slice)
		services = append(services, service)
	}
	c.fills.mu.Lock()
	defer c.fills.mu.Unlock()
	for name := range c.fills.byImport[imported] {
		services = append(services, types.NamespacedName{Namespace: imported.Namespace, Name: name})
	}
	return services
}

// FillKeys lists, with repeats, the users' Services that ask to be filled or have a slice of ours.
func (c *Cluster) FillKeys() []types.NamespacedName {
	keys := c.ServicesWithFillSlices()
	for _, service := range c.Services.All() {
		if asksToBeFilled(service) {
			keys = append(keys, client.ObjectKeyFromObject(service))
		}
	}
	return keys
}

// ServicesWithFillSlices lists, with repeats, the users' Services that have a slice of ours.
func (c *Cluster) ServicesWithFillSlices() (keys []types.NamespacedName) {
	for _, slice := range c.Slices.All() {
		if service, ok := imports.FilledBy(slice); ok {
			keys = append(keys, service)
		}
	}
	return keys
}

// importsToFill lists, with repeats, the imports that users' Services ask for.
func (c *Cluster) importsToFill() (keys []types.NamespacedName) {
	for _, service := range c.Services.All() {
		if key, ok := importRequestedBy(service); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// onFilledFromChange calls f for each import for which FilledFrom may have a new answer.
func (c *Cluster) onFilledFromChange(f func(types.NamespacedName)) {
	c.fills.subscribers = append(c.fills.subscribers, f)
	c.Services.OnChange(func(service *corev1.Service) {
		if key, ok := importRequestedBy(service); ok {
			f(key)
		}
	})
	c.Slices.OnChange(func(slice *discoveryv1.EndpointSlice) {
		if key, ok := importInForce(slice); ok {
			f(key)
		}
	})
}

// OwnEndpoints returns, whole, the slices that Kubernetes or the user has made for a Service.
func (c *Cluster) OwnEndpoints(ctx context.Context, service types.NamespacedName) ([]*discoveryv1.EndpointSlice, error) {
	own := c.OwnSlices(service)
	for n, cached := range own {
		slice, err := c.content(ctx, cached)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		own[n] = slice
	}
	return slices.DeleteFunc(own, func(slice *discoveryv1.EndpointSlice) bool { return slice == nil }), nil
}
