package members

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetnet/fleetnet/internal/rules/drain"
)

// drain falls back on the last good value, so that a typo sends no calls to a cluster that is under maintenance.
func (r *Registry) drain(namespace *corev1.Namespace) (draining bool, problem string) {
	requested, unreadable := drain.Requested(namespace)
	if unreadable == nil {
		return requested, ""
	}
	if _, wasDraining := r.draining.Load(namespace.Name); wasDraining {
		return true, unreadable.Message + "; the member stays drained until hub-net restarts"
	}
	return false, unreadable.Message + "; the member is not drained"
}

// rememberDrain takes nil for a namespace that is gone.
func (r *Registry) rememberDrain(name string, namespace *corev1.Namespace) {
	if namespace != nil {
		if draining, _ := r.drain(namespace); draining {
			r.draining.Store(name, struct{}{})
			return
		}
	}
	r.draining.Delete(name)
}
