// Package overlap finds the addresses of other clusters that mean something else in this one.
// A call to such an address never leaves the cluster: it reaches an unrelated pod, or nothing.
package overlap

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetnet/fleetnet/internal/rules/admission"
)

// LabelPodSubnet names the subnet of the VNet that an AKS node's pods get their addresses from.
const LabelPodSubnet = "kubernetes.azure.com/podnetwork-subnet"

// Survey is what a cluster shows of its pod network, other than on its nodes.
type Survey struct {
	// Overlay is the pod range of Azure CNI Overlay, which leaves the nodes' podCIDRs empty.
	Overlay []netip.Prefix
	// PodCIDRsUnused is true if the network plugin takes no notice of the nodes' podCIDRs. They may then be anyone's.
	PodCIDRsUnused bool
}

// Network is what a cluster knows at first hand of its own addresses. The zero value knows none.
type Network struct {
	// own is sorted, and no range in it holds another.
	own          []netip.Prefix
	nodes        []netip.Addr
	hasPodSubnet bool
}

// NewNetwork takes all of the cluster's nodes.
func NewNetwork(survey Survey, nodes []*corev1.Node) Network {
	n := Network{own: slices.Clone(survey.Overlay)}
	for _, node := range nodes {
		if !survey.PodCIDRsUnused {
			n.own = append(n.own, podCIDRs(node)...)
		}
		for _, address := range addressesOf(node) {
			n.nodes, n.own = append(n.nodes, address), append(n.own, netip.PrefixFrom(address, address.BitLen()))
		}
		n.hasPodSubnet = n.hasPodSubnet || node.Labels[LabelPodSubnet] != ""
	}
	n.own = outermost(n.own)
	return n
}

func outermost(prefixes []netip.Prefix) (kept []netip.Prefix) {
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	for _, prefix := range prefixes {
		if len(kept) == 0 || !kept[len(kept)-1].Contains(prefix.Addr()) {
			kept = append(kept, prefix)
		}
	}
	return kept
}

func podCIDRs(node *corev1.Node) []netip.Prefix {
	prefixes, _ := admission.ParseCIDRs(node.Spec.PodCIDRs...) // The API server has checked them.
	return prefixes
}

func addressesOf(node *corev1.Node) (addresses []netip.Addr) {
	for _, listed := range node.Status.Addresses {
		if address, err := netip.ParseAddr(listed.Address); err == nil && listed.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// DisprovesPodCIDRs reports whether a pod's address shows that its node's podCIDRs are not in use.
func DisprovesPodCIDRs(pod netip.Addr, node *corev1.Node) bool {
	ofFamily := slices.DeleteFunc(podCIDRs(node), func(p netip.Prefix) bool { return p.Addr().Is4() != pod.Is4() })
	onHostNetwork := slices.Contains(addressesOf(node), pod)
	return len(ofFamily) > 0 && !ofFamily[0].Contains(pod) && !onHostNetwork
}

// Guard holds the addresses that no other cluster can have.
type Guard struct {
	declared, own []netip.Prefix
}

// Guard adds the pod ranges that the hub has for the cluster. It passes over those that are subnets of a VNet:
// clusters may share such a subnet, and Azure then keeps their addresses apart.
func (n Network) Guard(declared string) Guard {
	prefixes, _ := admission.ParseCIDRs(declared) // The hub reports any that cannot be read.
	isSubnet := func(prefix netip.Prefix) bool { return n.hasPodSubnet || slices.ContainsFunc(n.nodes, prefix.Contains) }
	return Guard{declared: slices.DeleteFunc(prefixes, isSubnet), own: n.own}
}

// IsEmpty reports whether the guard stops no address.
func (g Guard) IsEmpty() bool { return len(g.declared)+len(g.own) == 0 }

// Holder returns the range of this cluster that holds one of an endpoint's addresses, or the zero Prefix. A node is a range of one.
func (g Guard) Holder(addresses []string) netip.Prefix {
	for _, text := range addresses {
		address, _ := netip.ParseAddr(text) // No range holds the zero Addr.
		if holder, found := g.holderOf(address); found {
			return holder
		}
	}
	return netip.Prefix{}
}

func (g Guard) holderOf(address netip.Addr) (netip.Prefix, bool) {
	for _, prefix := range g.declared {
		if prefix.Contains(address) {
			return prefix, true
		}
	}
	i, found := slices.BinarySearchFunc(g.own, address, func(prefix netip.Prefix, address netip.Addr) int {
		if prefix.Contains(address) {
			return 0
		}
		return prefix.Addr().Compare(address)
	})
	if !found {
		return netip.Prefix{}, false
	}
	return g.own[i], true
}
