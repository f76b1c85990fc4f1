package observed

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/internal/rules/overlap"
)

// OwnPods are the addresses that a cluster's pods have now. They show its pod range where nothing declares that.
type OwnPods struct {
	// ByAddress has NAMESPACE/NAME.
	ByAddress map[netip.Addr]string
	// LikelyRanges are the networks, of the size usual for a pod range, that hold pods but no node. A network
	// that holds nodes too is a VNet's, which clusters may share.
	LikelyRanges []netip.Prefix
}

// readOwnPods reads a page at a time, and keeps only the addresses.
func readOwnPods(ctx context.Context, cluster client.Reader, nodes podnetwork.Nodes) (OwnPods, error) {
	own := OwnPods{ByAddress: map[netip.Addr]string{}}
	for next := ""; ; {
		var page corev1.PodList
		if err := cluster.List(ctx, &page, client.Limit(500), client.Continue(next)); err != nil {
			return OwnPods{}, err
		}
		for _, pod := range page.Items {
			own.add(&pod)
		}
		if next = page.Continue; next == "" {
			break
		}
	}
	hasPodSubnet := slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Labels[overlap.LabelPodSubnet] != "" })
	withAddress := len(nodes.Outside(nil))
	own.LikelyRanges = slices.DeleteFunc(own.LikelyRanges, func(likely netip.Prefix) bool {
		mayHoldNode := withAddress == 0 || len(nodes.Outside([]netip.Prefix{likely})) < withAddress
		return hasPodSubnet || mayHoldNode
	})
	return own, nil
}

func (o *OwnPods) add(pod *corev1.Pod) {
	if hasEnded := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed; hasEnded || pod.Spec.HostNetwork {
		return
	}
	for _, listed := range pod.Status.PodIPs {
		address, err := netip.ParseAddr(listed.IP)
		if err != nil {
			continue
		}
		o.ByAddress[address] = client.ObjectKeyFromObject(pod).String()
		bits := 64
		if address.Is4() {
			bits = 16
		}
		if likely := netip.PrefixFrom(address, bits).Masked(); !slices.Contains(o.LikelyRanges, likely) {
			o.LikelyRanges = append(o.LikelyRanges, likely)
		}
	}
}
