// Package observed reads what a member and a hub know of the fleet's services.
package observed

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// The programs, as their leases and Deployments are named.
const (
	HubNet    = "hub-net"
	MemberNet = "member-net"
	MCS       = "mcs"
)

// Scope selects services. An empty Name means all of the Namespace, and an empty Namespace all namespaces.
type Scope types.NamespacedName

func (s Scope) has(service types.NamespacedName) bool {
	return (s.Namespace == "" || s.Namespace == service.Namespace) && (s.Name == "" || s.Name == service.Name)
}

// entry returns the value for a key, and adds an empty one if there is none.
func entry[K comparable, V any](all map[K]*V, key K) *V {
	if all[key] == nil {
		all[key] = new(V)
	}
	return all[key]
}

// Lease is what a program's leader lease says of it. The zero value means that none could be read.
type Lease struct {
	Known bool
	Held  bool
	// Namespace is where the program runs.
	Namespace string
	// Idle is the time since the last renewal.
	Idle time.Duration
}

// Down reports whether the program is known to have no leader.
func (l Lease) Down() bool { return l.Known && !l.Held }

func leaseOf(lease *coordinationv1.Lease, now time.Time) Lease {
	idle := now.Sub(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime(lease.CreationTimestamp)).Time)
	lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	held := ptr.Deref(lease.Spec.HolderIdentity, "") != "" && idle <= lasts
	return Lease{Known: true, Held: held, Namespace: lease.Namespace, Idle: max(idle, 0)}
}
