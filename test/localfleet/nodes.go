package localfleet

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

// aksMember is shaped as AKS shapes a cluster with Azure CNI and a pod subnet.
const aksMember = "member-3"

// aksNodeSubnet holds the nodes of aksMember, whose own subnet is for its pods.
func aksNodeSubnet() fakeazure.SeedSubnet {
	return fakeazure.SeedSubnet{Name: aksMember + "-nodes", Ranges: []string{"10.2.240.0/24", "fd00:2:0:ff::/64"}}
}

// Nodes returns the member's machines in the fake Azure. Those of member-3 are an AKS node pool: a scale set in a
// node resource group, with a security group on its interfaces and a delegated subnet for its pods.
func (m *Member) Nodes() fakeazure.SeedNodePool {
	podSubnet := fakeazure.SubnetID(m.VNet, m.Name)
	if m.Name == aksMember {
		return fakeazure.SeedNodePool{
			Name: "aks-system-vmss", Group: "MC_" + m.Name, ScaleSet: true, SecurityGroup: "aks-agentpool-nsg",
			Subnet: fakeazure.SubnetID(m.VNet, aksNodeSubnet().Name), PodSubnet: podSubnet, Nodes: [][]string{{"10.2.240.4"}},
		}
	}
	// In the middle of the /20, since pods are numbered from its bottom and frontends from its top.
	address := m.PodRange.Addr().As4()
	address[2] += 8
	return fakeazure.SeedNodePool{Name: m.Name, Group: m.Name, Subnet: podSubnet, Nodes: [][]string{{netip.AddrFrom4(address).String()}}}
}

// Node returns a ready Node with the given internal addresses. Create it: Ensure would drop its status.
func Node(name string, addresses ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: objectMeta("", name)}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	return node
}
