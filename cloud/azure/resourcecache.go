package azure

import (
	"context"
	"errors"
	"maps"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/cloud/azure/internal/arm"
	"github.com/fleetnet/fleetnet/cloud/internal/plan"
)

// resource is something that Azure has.
type resource interface{ State() plan.Observed }

type ids = sets.Set[plan.ID]

type getter[T any] = func(context.Context, plan.ID) (T, error)

// resourceCache is the last answer to a list or a GET, kept up to date with our own
// writes. A failed read leaves the earlier answer in place. The driver's lock
// guards it.
type resourceCache[T resource] struct {
	// what completes "reading ...".
	what string
	get  getter[T]
	list func(context.Context) (map[plan.ID]T, error)

	items map[plan.ID]T
	known bool
	arm.RetryState
	started time.Time
	// waiters is not nil while a read is under way.
	waiters sets.Set[types.NamespacedName]
	// writing holds the items that are being written, and touched those that have
	// been since the read began. The read's view of them may be out of date.
	writing, touched ids
}

// listOf returns the cache for key, and makes it on first use.
func listOf[K comparable, T resource](
	caches map[K]*resourceCache[T], key K, what string, get getter[T], list func(context.Context, K) (map[plan.ID]T, error),
) *resourceCache[T] {
	if caches[key] == nil {
		listKey := func(ctx context.Context) (map[plan.ID]T, error) { return list(ctx, key) }
		caches[key] = &resourceCache[T]{what: what, get: get, list: listKey, items: map[plan.ID]T{}, writing: ids{}, touched: ids{}}
	}
	return caches[key]
}

// cacheOf returns the cache of a single resource.
func cacheOf[T resource](caches map[plan.ID]*resourceCache[T], kind string, id plan.ID, get getter[T]) *resourceCache[T] {
	return listOf(caches, id, kind+" "+path.Join(id.Group, id.Name), get, func(ctx context.Context, id plan.ID) (map[plan.ID]T, error) {
		item, err := get(ctx, id)
		return map[plan.ID]T{id: item}, err
	})
}

// refresh starts a read if the answer is older than maxAge. It returns nil if
// there is an answer, however old; else cloud.ErrPending, or the persistent failure.
func (r *resourceCache[T]) refresh(s *syncer, maxAge time.Duration) error {
	due := r.started.Add(maxAge)
	if r.Failures > 0 {
		due = r.RetryAt
	} else if r.started.Before(s.staleBefore) {
		due = s.staleBefore
	}
	if r.waiters == nil && !s.now.Before(due) {
		r.started, r.waiters, r.touched = s.now, sets.New[types.NamespacedName](), r.writing.Clone()
		go r.read(s.Driver, maps.Clone(r.items))
	}
	if r.waiters != nil {
		r.waiters.Insert(s.service)
	} else {
		s.dueAt(due)
	}

	switch f := r.PersistentFailure(s.now); {
	case r.known:
		return nil
	case f != nil:
		return f
	default:
		return cloud.ErrPending
	}
}

func (r *resourceCache[T]) read(d *Driver, before map[plan.ID]T) {
	ctx, cancel := context.WithTimeout(d.ctx, taskDeadline)
	defer cancel()
	items, err := r.list(ctx)
	// A list can lag behind writes, so only a GET can say that one of ours has gone.
	for id, item := range before {
		if _, listed := items[id]; err == nil && !listed && item.State().Owner.Name != "" {
			if items[id], err = r.get(ctx, id); arm.IsNotFound(err) {
				delete(items, id)
				err = nil
			}
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		for id := range r.touched {
			delete(items, id)
			if item, ok := r.items[id]; ok {
				items[id] = item
			}
		}
		r.items, r.known, r.RetryState = items, true, arm.RetryState{}
	} else if d.ctx.Err() == nil {
		r.Fail(arm.Explain("reading "+r.what, err), d.clock.Now(), d.resync)
		d.log.Info("A read from Azure failed and will be retried", "cause", r.LastFailure.Detail, "failures", r.Failures)
	}
	for service := range r.waiters {
		d.wake(service)
	}
	r.waiters = nil
}

// change runs write, and then reads the item until Azure is done with it. It does
// so after a failure too, since a call that timed out may yet take effect.
func (r *resourceCache[T]) change(ctx context.Context, d *Driver, id plan.ID, write func() error) error {
	d.mu.Lock()
	r.writing.Insert(id)
	r.touched.Insert(id)
	d.mu.Unlock()

	writeErr := write()
	item, err := r.get(ctx, id)
	for delays := arm.PollDelays(); ; {
		delay := delays()
		busy, worthRetrying := err == nil && item.State().Busy, arm.IsTransient(err) && delay < arm.MaxPollDelay
		if !busy && !worthRetrying {
			break
		}
		if err = arm.Sleep(ctx, d.clock, delay); err != nil {
			break
		}
		item, err = r.get(ctx, id)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	r.writing.Delete(id)
	switch {
	case err == nil:
		r.items[id] = item
	case arm.IsNotFound(err):
		delete(r.items, id)
	default:
		// What became of the item is unknown, so nothing may be planned from this cache.
		r.known, r.started = false, time.Time{}
		r.touched.Delete(id)
		return errors.Join(writeErr, err)
	}
	return writeErr
}

// changeOwned changes a resource of the service's own, and refuses to create one
// over somebody else's of the same name.
func changeOwned[T resource](ctx context.Context, d *Driver, lists map[plan.Scope]*resourceCache[T], id plan.ID, write func() error) error {
	d.mu.Lock()
	list := lists[id.Scope]
	existing, exists := list.items[id]
	d.mu.Unlock()
	if exists && existing.State().Owner.Name == "" {
		return arm.Refusal("it exists without this cluster's tags, and is left alone; restore its fleetnet- tags, or delete it")
	}
	return list.change(ctx, d, id, write)
}
