package chaos_test

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// This file has the exports of nodes.

// nodesPerMember is less than maxPods, so that pods share nodes.
const nodesPerMember = 2

// nodeName is the name of the node that has an address.
func nodeName(ip string) string { return "node-" + ip }

func (w *workload) addNodes() {
	for member, cluster := range w.fleet.Members {
		for range nodesPerMember {
			w.nodes[member] = append(w.nodes[member], cluster.NewPodIP())
		}
	}
}

func (r *run) registerNodes() {
	for member, cluster := range r.fleet.Members {
		for _, ip := range r.workload.nodes[member] {
			fleettest.Must(r, cluster.Create(r.Context(), localfleet.Node(nodeName(ip), ip)))
		}
	}
}

// switchKind switches all of a region's exports of a service, since a pool holds either pods or nodes.
func (s *service) switchKind(region string) (changed []int) {
	for member := range s.parts {
		if regions[member] == region {
			s.parts[member].overNodes, changed = !s.parts[member].overNodes, append(changed, member)
		}
	}
	return changed
}

// nodePortsAnnotation pins the node ports, which the model could not know otherwise.
func (s service) nodePortsAnnotation() string {
	return fmt.Sprintf("%d:%d,%d:%d", mainPort, s.nodePortOffset+mainPort, extraPort, s.nodePortOffset+extraPort)
}

// heldByExporter returns what a ServiceExport gives as the reason why its nodes, or its switch, lag; or "". Importers are
// not told. A switch waits for every importer, so an obstacle in one of them holds it in all.
func (r *run) heldByExporter(ctx context.Context, name string) string {
	s := r.workload.services[slices.Index(r.serviceNames, name)]
	if !s.switches {
		return ""
	}
	for member, cluster := range r.fleet.Members {
		export := &netv1alpha1.ServiceExport{}
		if cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, export) != nil {
			continue
		}
		if meta.IsStatusConditionTrue(export.Status.Conditions, "Switching") {
			return "Switching"
		}
		if reason, _ := faultOn(ctx, cluster, name, usersKinds[onHub]); reason != "" && s.parts[member].overNodes {
			return reason
		}
	}
	return ""
}
