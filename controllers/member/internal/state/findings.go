package state

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// Findings carries a problem of each service from the controller that finds it to the one that writes the status.
type Findings struct {
	byService   sync.Map // Service key to *conditions.Problem.
	subscribers []func(types.NamespacedName)
}

// Subscribe calls f for each service whose problem changes. Call it before the manager starts.
func (f *Findings) Subscribe(notify func(types.NamespacedName)) {
	f.subscribers = append(f.subscribers, notify)
}

// Get returns a service's problem, or nil.
func (f *Findings) Get(service types.NamespacedName) *conditions.Problem {
	stored, _ := f.byService.Load(service)
	problem, _ := stored.(*conditions.Problem)
	return problem
}

// Services lists those that have a problem.
func (f *Findings) Services() (services []types.NamespacedName) {
	for service := range f.byService.Range {
		services = append(services, service.(types.NamespacedName))
	}
	return services
}

// Set takes nil for a service that has none. Calls for one service must not overlap.
func (f *Findings) Set(service types.NamespacedName, problem *conditions.Problem) {
	switch {
	case ptr.Equal(f.Get(service), problem):
		return
	case problem == nil:
		f.byService.Delete(service)
	default:
		f.byService.Store(service, problem)
	}
	for _, notify := range f.subscribers {
		notify(service)
	}
}
