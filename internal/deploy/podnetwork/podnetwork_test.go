package podnetwork

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnOverlayIsToldFromItsNodes(t *testing.T) {
	node := func(cluster, networkType, podCIDR string) corev1.Node {
		labels := map[string]string{labelAKSCluster: cluster, labelPodNetworkType: networkType}
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.NodeSpec{PodCIDR: podCIDR}}
	}
	for title, test := range map[string]struct {
		nodes Nodes
		want  Kind
	}{
		"no nodes":                        {nil, Unknown},
		"Azure CNI":                       {Nodes{node("MC_g", "", "")}, Unknown},
		"a pod subnet in blocks":          {Nodes{node("MC_g", "vnetblock", "")}, Unknown},
		"a routed network outside AKS":    {Nodes{node("", "", "10.244.0.0/24")}, Unknown},
		"kubenet":                         {Nodes{node("MC_g", "", "10.244.0.0/24")}, Kubenet},
		"an overlay with a virtual node":  {Nodes{node("", "", ""), node("MC_g", "overlay", "")}, Overlay},
		"kubenet that turns into overlay": {Nodes{node("MC_g", "", "10.244.0.0/24"), node("MC_g", "overlay", "")}, Overlay},
	} {
		if got := test.nodes.Kind(); got != test.want {
			t.Errorf("%s: got %q, want %q", title, got, test.want)
		}
	}
}

func TestANodeIsOutsideIfNoneOfItsInternalAddressesIsInside(t *testing.T) {
	node := func(external string, internal ...string) (node corev1.Node) {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: external}}
		for _, address := range internal {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
		}
		return node
	}
	nodes := Nodes{node("", "fd00::4", "10.1.0.4"), node("10.1.0.5", "10.2.0.5"), node("")}
	if got := nodes.Outside([]netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}); !slices.Equal(got, []string{"10.2.0.5"}) {
		t.Errorf("got %v", got)
	}
}
