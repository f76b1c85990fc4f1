package plan

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// An exporter may publish nodes and node ports in the place of pods. A plan treats a node as a pod, but for what is here.

// leadsToNodes reports whether a backend port is a node port.
func leadsToNodes(port cloud.Port, backend int32, pods []pod) bool {
	return slices.ContainsFunc(pods, func(p pod) bool { return p.Node && p.Ports[port.Name] == backend })
}

// withoutIdleNodes keeps a node out that would join only to be held until its last pod has gone. It has no connection to drain.
func withoutIdleNodes(pool Pool, members []pod, have Pool) Pool {
	idle := addrs{}
	for _, p := range members {
		if _, isIn := have.Pods[p.Address]; p.Node && p.ShuttingDown && !isIn {
			idle.Insert(p.Address)
		}
	}
	maps.DeleteFunc(pool.Pods, func(address netip.Addr, up bool) bool { return !up && idle.Has(address) })
	return pool
}

// targetPortConflict says why a pod or a node has another port than the members of its VNet's pool, and what to do.
func targetPortConflict(s *site, p pod, poolHasNodes bool, own, pools int32) *cloud.Problem {
	remedy := "use the same everywhere, or use node mode"
	switch {
	case p.Node && poolHasNodes:
		remedy = "a node port was taken in some cluster; give every exporter the same annotation " + v1alpha1.AnnotationNodePorts
	case p.Node || poolHasNodes:
		remedy = "pods and nodes cannot share a pool; give every export in that VNet the annotation " + v1alpha1.AnnotationEndpoints + ": nodes"
	}
	return conditions.Problemf(v1alpha1.ReasonTargetPortConflict,
		"their target port is %d, but Azure has one for all pods in %s, and that is %d; %s", own, s.vnet.Name, pools, remedy)
}
