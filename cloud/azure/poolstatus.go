package azure

import (
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/cloud/internal/plan"
)

var _ cloud.PoolReporter = (*Driver)(nil)

var errInternalPoolsKept = errors.New("its internal load balancers keep their pods while it has a public one that is forbidden")

// Pools implements cloud.PoolReporter.
func (d *Driver) Pools(service types.NamespacedName) cloud.PoolStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	if state := d.services[service]; state != nil {
		return state.pools
	}
	return cloud.PoolStatus{Err: cloud.ErrPending}
}

// notePools must follow startSteps. A model's Obstacle is left out, since the pools are right in spite of it.
func (s *syncer) notePools(want *plan.Model) {
	s.pools = cloud.PoolStatus{Notices: want.Notices}
	switch failure := s.failingStep(); {
	case failure != nil:
		s.pools.Err = &failure.Problem
	case s.unlistedErr != nil:
		s.pools.Err = s.unlistedErr
	case len(s.attempts) > 0:
		s.pools.Err = cloud.ErrPending
	}
}
