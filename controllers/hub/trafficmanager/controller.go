package trafficmanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetnet/fleetnet/internal/cloudcall"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
	"github.com/fleetnet/fleetnet/internal/kube/store"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

const (
	// azureTimeout leaves a reconcile the time to report that Azure does not answer.
	azureTimeout = 45 * time.Second
	// unsettledPoll replaces the resync while the controller waits for a change in Azure, of which no watch tells.
	unsettledPoll = 15 * time.Second
)

type reconciler struct {
	*hub
	azure         tm.Client
	resync        time.Duration
	defaultGroups DefaultGroups
	queue         *loop.Loop[types.NamespacedName]
	// fitIPs holds, for one resync, the public IPs that were found to have their address and a DNS label.
	fitIPs *utilcache.Expiring
}

// pass is one reconcile of a profile and its backends.
type pass struct {
	*reconciler
	key types.NamespacedName
	// next is when to look at Azure again.
	next time.Time
	// hubErr joins the failed calls to the hub's API server.
	hubErr error
}

func (r *reconciler) Keys() []types.NamespacedName {
	keys := r.profiles.Keys()
	for _, b := range r.backends.All() {
		keys = append(keys, profileOf(b))
	}
	return keys
}

func (r *reconciler) Reconcile(ctx context.Context, key types.NamespacedName) error {
	object, backends := r.profiles.Get(key), r.backends.Find(backendsByProfile, key.String())
	if object == nil && len(backends) == 0 {
		return nil
	}
	slices.SortFunc(backends, func(a, b *backend) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	p := &pass{reconciler: r, key: key, next: time.Now().Add(wait.Jitter(r.resync, 0.1))}

	azureCtx, cancel := context.WithTimeout(ctx, azureTimeout)
	defer cancel()
	ofProfile := p.syncProfile(azureCtx, object)
	ofBackends := p.syncBackends(azureCtx, ofProfile, backends)

	if object != nil {
		p.hubErr = errors.Join(p.hubErr, p.reportProfile(ctx, object, ofProfile, backends))
	}
	for _, outcome := range ofBackends {
		p.hubErr = errors.Join(p.hubErr, p.reportBackend(ctx, outcome))
	}
	r.queue.AddAfter(time.Until(p.next), key)
	return p.hubErr
}

func (p *pass) lookAgainBy(at time.Time) {
	if at.Before(p.next) {
		p.next = at
	}
}

// failed schedules the retry of a call to Azure or to the hub, and returns what to report meanwhile.
func (p *pass) failed(err error) *finding {
	failure := cloudcall.FailureOf(err)
	if isFromHub := failure.RetryAt.IsZero(); isFromHub {
		p.hubErr = errors.Join(p.hubErr, err)
		return &finding{message: failure.Message, passing: loop.OnlyLostRaces(err)}
	}
	p.lookAgainBy(failure.RetryAt)
	return &finding{message: failure.Message, invalid: failure.Refused, passing: !failure.Persistent}
}

// finding is why an object is not as its spec describes it.
type finding struct {
	// message names the cause and the remedy.
	message string
	// invalid findings last until someone acts. For the others the controller is waiting.
	invalid bool
	// passing findings are not yet worth a user's attention, so the condition stays as it is.
	passing bool
}

func invalidf(format string, args ...any) *finding {
	return &finding{message: fmt.Sprintf(format, args...), invalid: true}
}

func pendingf(format string, args ...any) *finding {
	return &finding{message: fmt.Sprintf(format, args...)}
}

// about says what a finding concerns.
func (f finding) about(subject string) *finding {
	f.message = subject + ": " + f.message
	return &f
}

// latest returns the newest version of an object that a pass began with. It reports false if that object is gone.
func latest[T store.Object](from *store.Store[T], object T) (T, bool) {
	var none T
	current := from.Get(client.ObjectKeyFromObject(object))
	return current, current != none && current.GetUID() == object.GetUID()
}

// protect adds a finalizer. It comes just before the first write to Azure, so that what cannot even read there is free to go.
func protect[T store.Object](ctx context.Context, in *store.Store[T], object T, finalizer string) error {
	current, exists := latest(in, object)
	switch {
	case exists && controllerutil.ContainsFinalizer(current, finalizer):
		return nil
	case !exists || current.GetDeletionTimestamp() != nil:
		return fmt.Errorf("%s is being deleted: %w", object.GetName(), context.Canceled)
	}
	changed := current.DeepCopyObject().(T)
	controllerutil.AddFinalizer(changed, finalizer)
	return in.Patch(ctx, changed, client.MergeFromWithOptions(current, client.MergeFromWithOptimisticLock{}))
}

// release lets a deleted object go.
func release[T store.Object](ctx context.Context, in *store.Store[T], object T, finalizer string) error {
	current, exists := latest(in, object)
	if !exists {
		return nil
	}
	changed := current.DeepCopyObject().(T)
	hadOurs, hadMetrics := controllerutil.RemoveFinalizer(changed, finalizer), controllerutil.RemoveFinalizer(changed, finalizerMetrics)
	if !hadOurs && !hadMetrics {
		return nil
	}
	return client.IgnoreNotFound(in.Patch(ctx, changed, client.MergeFromWithOptions(current, client.MergeFromWithOptimisticLock{})))
}
