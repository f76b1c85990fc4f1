package importslices

import (
	"fmt"
	"slices"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetnet/fleetnet/internal/kube/store"
)

// withdrawals remembers the unanswered writes that take a slice, or one of its ports, out of service. The cache shows
// such a slice as it was, but the API server may carry the write out at any moment, so no plan may rely on the slice.
type withdrawals struct {
	mu        sync.Mutex
	byService map[types.NamespacedName][]string
}

// note takes the outcome of a write that withdraws a slice.
func (w *withdrawals) note(service types.NamespacedName, slice string, err error) {
	if err == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byService == nil {
		w.byService = map[types.NamespacedName][]string{}
	}
	if !slices.Contains(w.byService[service], slice) {
		w.byService[service] = append(w.byService[service], slice)
	}
}

// underWay returns the names of the slices whose withdrawal is still unanswered. Call it
// before reading the cache, which then has the outcome of every other.
func (w *withdrawals) underWay(cache *store.Store[*discoveryv1.EndpointSlice], service types.NamespacedName) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	unanswered := slices.DeleteFunc(slices.Clone(w.byService[service]), func(slice string) bool {
		return !cache.HasUnansweredWrite(types.NamespacedName{Namespace: service.Namespace, Name: slice})
	})
	if len(unanswered) == 0 {
		delete(w.byService, service)
	} else {
		w.byService[service] = unanswered
	}
	return unanswered
}

// awaitWithdrawals returns an error while one of them concerns a slice that is to take calls again.
func (p Plan) awaitWithdrawals(underWay []string) error {
	for _, slice := range underWay {
		if slices.Contains(p.serving, slice) {
			return fmt.Errorf("an earlier write to EndpointSlice %s: %w", slice, store.ErrUnanswered)
		}
	}
	return nil
}
