// Package podnetwork tells which kind of network a cluster's pods are on, and so what a new member should export.
package podnetwork

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kind is a kind of pod network.
type Kind string

// The kinds that can be recognised.
const (
	Unknown Kind = ""
	VNet    Kind = "Azure CNI"
	Overlay Kind = "Azure CNI Overlay"
	Kubenet Kind = "kubenet"
)

// IsOverlay reports whether the pods' addresses lie outside the VNet.
func (k Kind) IsOverlay() bool { return k == Overlay || k == Kubenet }

// OverlayName returns the name of an overlay, and "" for any other network.
func (k Kind) OverlayName() string {
	if k.IsOverlay() {
		return string(k)
	}
	return ""
}

// DefaultOverlayRange is where AKS puts an overlay's pods unless it is told otherwise.
var DefaultOverlayRange = netip.MustParsePrefix("10.244.0.0/16")

// The labels that AKS puts on nodes. charts/fleetnet-member/templates/_endpoints.tpl reads them too.
const (
	labelAKSCluster     = "kubernetes.azure.com/cluster"
	labelPodNetworkType = "kubernetes.azure.com/podnetwork-type"
)

// Nodes are a cluster's nodes.
type Nodes []corev1.Node

// ReadNodes lists them.
func ReadNodes(ctx context.Context, cluster client.Reader) (Nodes, error) {
	var nodes corev1.NodeList
	err := cluster.List(ctx, &nodes)
	return nodes.Items, err
}

// Kind is an overlay if any node is on one, and else Unknown. On AKS, only kubenet gives a Node a pod range.
func (n Nodes) Kind() Kind {
	switch {
	case slices.ContainsFunc(n, func(node corev1.Node) bool { return node.Labels[labelPodNetworkType] == "overlay" }):
		return Overlay
	case slices.ContainsFunc(n, func(node corev1.Node) bool { return node.Labels[labelAKSCluster] != "" && node.Spec.PodCIDR != "" }):
		return Kubenet
	}
	return Unknown
}

// Outside returns an address of each node that has internal addresses, but none in the ranges.
func (n Nodes) Outside(ranges []netip.Prefix) (outside []string) {
	inRanges := func(address netip.Addr) bool {
		return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
	}
	for _, node := range n {
		var internal []netip.Addr
		for _, address := range node.Status.Addresses {
			if parsed, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
				internal = append(internal, parsed)
			}
		}
		if len(internal) > 0 && !slices.ContainsFunc(internal, inRanges) {
			outside = append(outside, internal[0].String())
		}
	}
	return outside
}
