package exports

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/text"
)

// The limits of a record's schema.
const (
	maxNodesPerRecord = 1000
	maxReadyPods      = 10000
)

// NodePorts are the ports that a Service's companion has open on every node, in each of some IP families. They may be none.
type NodePorts struct {
	Families []corev1.IPFamily
	Ports    []netv1alpha1.EndpointPort
}

// NodePortsOf takes a companion that may be nil.
func NodePortsOf(companion *corev1.Service) (open NodePorts) {
	if companion == nil {
		return open
	}
	open.Families = companion.Spec.IPFamilies
	for _, port := range companion.Spec.Ports {
		if port.NodePort != 0 {
			open.Ports = append(open.Ports, netv1alpha1.EndpointPort{Name: port.Name, Protocol: port.Protocol, Port: port.NodePort})
		}
	}
	return open
}

// AreOpen reports whether there is any.
func (p NodePorts) AreOpen() bool { return len(p.Ports) > 0 }

// nodeLoad counts a node's pods that serve one port. Unready pods make it no more than known.
type nodeLoad struct {
	zone string
	// staying are the ready pods that are not terminating: under publishNotReadyAddresses a pod can be both.
	ready, staying, terminating, stillServing int32
}

func (l nodeLoad) with(pod discoveryv1.Endpoint) nodeLoad {
	ready, terminating := records.Ready(pod.Conditions), ptr.Deref(pod.Conditions.Terminating, false)
	l.zone = cmp.Or(l.zone, ptr.Deref(pod.Zone, ""))
	if ready {
		l.ready++
	}
	if ready && !terminating {
		l.staying++
	}
	if terminating {
		l.terminating++
	}
	if terminating && ptr.Deref(pod.Conditions.Serving, true) {
		l.stillServing++
	}
	return l
}

// conditions follow kube-proxy, which turns to a node's terminating pods only when it has no ready one there.
func (l nodeLoad) conditions() discoveryv1.EndpointConditions {
	return discoveryv1.EndpointConditions{
		Ready: new(l.ready > 0), Serving: new(l.ready+l.stillServing > 0), Terminating: new(l.staying == 0 && l.terminating > 0),
	}
}

// portGroup is the ports that have the same pods on each node. Nearly always there is one.
type portGroup struct {
	ports  []netv1alpha1.EndpointPort
	byNode map[string]nodeLoad
}

func (g portGroup) readyPods() (pods int32) {
	for _, load := range g.byNode {
		pods += load.ready
	}
	return pods
}

// groupPorts puts the best served ports first, so that a port that is being rolled out moves no other to another record.
func groupPorts(open []netv1alpha1.EndpointPort, own []*discoveryv1.EndpointSlice) (groups []portGroup) {
	for _, port := range open {
		byNode := loadsOn(port, own)
		if i := slices.IndexFunc(groups, func(g portGroup) bool { return maps.Equal(g.byNode, byNode) }); i >= 0 {
			groups[i].ports = append(groups[i].ports, port)
		} else {
			groups = append(groups, portGroup{[]netv1alpha1.EndpointPort{port}, byNode})
		}
	}
	slices.SortStableFunc(groups, func(a, b portGroup) int { return cmp.Compare(b.readyPods(), a.readyPods()) })
	return groups
}

func loadsOn(port netv1alpha1.EndpointPort, own []*discoveryv1.EndpointSlice) map[string]nodeLoad {
	servesPort := func(p discoveryv1.EndpointPort) bool {
		return ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol && ptr.Deref(p.Port, 0) > 0
	}
	byNode, counted := map[string]nodeLoad{}, sets.New[string]()
	for _, slice := range own {
		if !slices.ContainsFunc(slice.Ports, servesPort) {
			continue
		}
		for _, pod := range slice.Endpoints {
			// A pod that moves between slices is in both for a moment.
			if node := ptr.Deref(pod.NodeName, ""); node != "" && !counted.Has(pod.Addresses[0]) {
				counted.Insert(pod.Addresses[0])
				byNode[node] = byNode[node].with(pod)
			}
		}
	}
	return byNode
}

// NodeLookup returns a node by its name, or nil.
type NodeLookup func(name string) *corev1.Node

// NodeEndpoints returns what is published of a Service whose nodes are exported: at least one record for each family in which
// ports are open. The problem, if any, names the ready pods that no call can reach this way.
func (e Export) NodeEndpoints(
	open NodePorts, own []*discoveryv1.EndpointSlice, nodes NodeLookup,
) (specs []*netv1alpha1.EndpointSliceSpec, _ *conditions.Problem) {
	own = slices.SortedFunc(slices.Values(own), func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
	var unreachable []string
	for _, family := range open.Families {
		isOtherFamily := func(slice *discoveryv1.EndpointSlice) bool { return string(slice.AddressType) != string(family) }
		ofFamily := slices.DeleteFunc(slices.Clone(own), isOtherFamily)
		unreachable = append(unreachable, withoutNode(ofFamily, family, nodes)...)
		number := 0
		for _, group := range groupPorts(open.Ports, ofFamily) {
			endpoints := group.endpoints(family, nodes)
			for first := 0; first == 0 || first < len(endpoints); first += maxNodesPerRecord {
				source := types.NamespacedName{Namespace: e.Key.Namespace, Name: names.NodeSlice(e.Key.Name, string(family), number)}
				spec := e.sliceSpec(source, discoveryv1.AddressType(family))
				spec.Nodes, spec.Ports, spec.Endpoints = true, group.ports, endpoints[first:min(first+maxNodesPerRecord, len(endpoints))]
				specs, number = append(specs, spec), number+1
			}
		}
	}
	if len(unreachable) == 0 {
		return specs, nil
	}
	slices.Sort(unreachable)
	return specs, conditions.Problemf(netv1alpha1.ReasonNodeUnknown, "an export of nodes leaves out %s; give each endpoint the nodeName "+
		"of a node with an internal address, or set %s: pods if other clusters can reach the endpoints themselves",
		text.Few(slices.Compact(unreachable), 3), netv1alpha1.AnnotationEndpoints)
}

func (g portGroup) endpoints(family corev1.IPFamily, nodes NodeLookup) (endpoints []netv1alpha1.Endpoint) {
	for _, name := range slices.Sorted(maps.Keys(g.byNode)) {
		node, load := nodes(name), g.byNode[name]
		address, ok := internalAddress(node, family)
		if !ok {
			continue
		}
		zone := cmp.Or(load.zone, node.Labels[corev1.LabelTopologyZone])
		if IsDead(node) {
			load = nodeLoad{}
		}
		endpoints = append(endpoints, netv1alpha1.Endpoint{
			Addresses: []string{address.String()}, Conditions: records.RecodeConditions(load.conditions()),
			NodeName: name, Zone: zone, ReadyPods: min(load.ready, maxReadyPods),
		})
	}
	return endpoints
}

// withoutNode describes the ready pods whose node has no address to publish.
func withoutNode(own []*discoveryv1.EndpointSlice, family corev1.IPFamily, nodes NodeLookup) (described []string) {
	for _, slice := range own {
		for _, pod := range slice.Endpoints {
			name := ptr.Deref(pod.NodeName, "")
			node := nodes(name)
			switch _, hasAddress := internalAddress(node, family); {
			case hasAddress || !records.Ready(pod.Conditions):
			case name == "":
				described = append(described, pod.Addresses[0]+" (it has no nodeName)")
			case node == nil:
				described = append(described, fmt.Sprintf("the pods on %s (there is no such node)", name))
			default:
				described = append(described, fmt.Sprintf("the %s addresses on %s (the node has no InternalIP of that family)", family, name))
			}
		}
	}
	return described
}

// internalAddress takes a node that may be nil. Its first address is its own: Azure may list those of its pods after it.
func internalAddress(node *corev1.Node, family corev1.IPFamily) (netip.Addr, bool) {
	if node == nil {
		return netip.Addr{}, false
	}
	for _, listed := range node.Status.Addresses {
		address, err := netip.ParseAddr(listed.Address)
		if err == nil && listed.Type == corev1.NodeInternalIP && address.Is4() == (family == corev1.IPv4Protocol) {
			return address, true
		}
	}
	return netip.Addr{}, false
}

// IsDead reports whether a node is known not to be ready. A cordoned node is not dead: its pods serve until they are evicted.
func IsDead(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
}
