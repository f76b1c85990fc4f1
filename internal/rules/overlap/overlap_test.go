package overlap

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func newNode(address string, podCIDRs ...string) *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{PodCIDRs: podCIDRs}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	return node
}

func TestWhichAddressesAreAClustersOwn(t *testing.T) {
	plain, kubenet, withPodSubnet := newNode("10.1.0.4"), newNode("10.1.0.4", "10.244.1.0/24", "fd12::/64"), newNode("10.1.0.4")
	withPodSubnet.Labels = map[string]string{LabelPodSubnet: "pods"}
	overlay := Survey{Overlay: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}}
	for name, test := range map[string]struct {
		survey                  Survey
		node                    *corev1.Node
		declared, address, want string
	}{
		"nothing is known":               {Survey{}, plain, "", "10.244.1.9", "invalid Prefix"},
		"a declared range":               {Survey{}, plain, "10.244.0.0/16,nonsense", "10.244.1.9", "10.244.0.0/16"},
		"a node's podCIDR":               {Survey{}, kubenet, "", "10.244.1.9", "10.244.1.0/24"},
		"its second":                     {Survey{}, kubenet, "", "fd12::9", "fd12::/64"},
		"a podCIDR that is not in use":   {Survey{PodCIDRsUnused: true}, kubenet, "", "10.244.1.9", "invalid Prefix"},
		"the overlay's range":            {overlay, kubenet, "", "10.244.200.9", "10.244.0.0/16"},
		"a subnet shared with the nodes": {Survey{}, plain, "10.1.0.0/20", "10.1.0.9", "invalid Prefix"},
		"a node itself":                  {Survey{}, plain, "10.1.0.0/20", "10.1.0.4", "10.1.0.4/32"},
		"a pod subnet of AKS":            {Survey{}, withPodSubnet, "10.1.16.0/20", "10.1.16.9", "invalid Prefix"},
		"no address":                     {overlay, kubenet, "10.244.0.0/16", "web", "invalid Prefix"},
	} {
		guard := NewNetwork(test.survey, []*corev1.Node{test.node}).Guard(test.declared)
		if got := guard.Holder([]string{"192.0.2.1", test.address}); got.String() != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestTheSearchAgreesWithLookingAtEveryRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	randomAddress := func() netip.Addr {
		return netip.AddrFrom4([4]byte{10, 0, byte(random.IntN(16)), byte(random.IntN(256))})
	}
	for range 200 {
		var ranges []netip.Prefix
		for range random.IntN(12) {
			ranges = append(ranges, netip.PrefixFrom(randomAddress(), 22+random.IntN(11)).Masked())
		}
		guard := NewNetwork(Survey{Overlay: ranges}, nil).Guard("")
		for range 100 {
			address := randomAddress()
			want := slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address) })
			if got := guard.Holder([]string{address.String()}); got.Contains(address) != want || got.IsValid() != want {
				t.Fatalf("%s among %v: got %s", address, ranges, got)
			}
		}
	}
}

func TestOnlyAPodOutsideItsNodesPodCIDRDisprovesIt(t *testing.T) {
	node := newNode("10.1.0.4", "10.244.1.0/24")
	for pod, want := range map[string]bool{"10.244.1.9": false, "10.1.0.4": false, "fd12::9": false, "10.1.0.9": true} {
		if got := DisprovesPodCIDRs(netip.MustParseAddr(pod), node); got != want {
			t.Errorf("%s: got %t", pod, got)
		}
	}
}
