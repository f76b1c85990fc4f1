package fakeazure

import (
	"net/netip"
	"slices"
)

// networkInterface is a resource of its own, or a part of a scale set.
type networkInterface struct {
	header
	Properties struct {
		provisioning
		SecurityGroup    *reference                           `json:"networkSecurityGroup,omitempty"`
		IPConfigurations childList[ipConfigurationProperties] `json:"ipConfigurations"`
	} `json:"properties"`
}

type ipConfiguration = child[ipConfigurationProperties]

type ipConfigurationProperties struct {
	provisioning
	Address netip.Addr  `json:"privateIPAddress,omitzero"`
	Primary bool        `json:"primary"`
	Subnet  reference   `json:"subnet"`
	Pools   []reference `json:"loadBalancerBackendAddressPools,omitempty"`
}

func (n *networkInterface) status() *provisioning      { return &n.Properties.provisioning }
func (n *networkInterface) children(string) collection { return &n.Properties.IPConfigurations }
func (*networkInterface) checkDelete(*state) error     { return nil }
func (*networkInterface) present(*state)               {}

func (n *networkInterface) links(path) []link {
	var links []link
	if group := n.Properties.SecurityGroup; group != nil {
		links = append(links, link{provider + "/networkSecurityGroups/join/action", group.ID})
	}
	for _, c := range n.Properties.IPConfigurations {
		links = append(links, link{provider + "/virtualNetworks/subnets/join/action", c.Properties.Subnet.ID})
	}
	return links
}

// admit takes static addresses only.
func (n *networkInterface) admit(w *write) error {
	if ref := n.Properties.SecurityGroup; ref != nil {
		group := goal[*securityGroup](w.state, ref.ID)
		if group == nil || group.Location != n.Location {
			return danglingReference(ref.ID, n.ID)
		}
		ref.ID = group.ID
	}
	for i := range n.Properties.IPConfigurations {
		p := &n.Properties.IPConfigurations[i].Properties
		v := goal[*virtualNetwork](w.state, p.Subnet.ID)
		if v == nil || v.Location != n.Location {
			return danglingReference(p.Subnet.ID, n.ID)
		}
		s, err := v.Properties.Subnets.resolve(&p.Subnet, n.ID)
		if err != nil {
			return err
		}
		if !contains(s.Properties.prefixes(), p.Address) {
			return invalid("PrivateIPAddressNotInSubnet", "Private static address %s does not belong to the range of subnet %s.",
				p.Address, s.ID)
		}
		for _, ref := range p.Pools {
			if lb := goal[*loadBalancer](w.state, ref.ID); lb == nil || lb.Properties.Pools.withID(ref.ID) == nil {
				return danglingReference(ref.ID, n.ID)
			}
		}
	}
	return n.checkOneOfEachType(w.state)
}

// interfaces returns those of scale sets too, in no order.
func (st *state) interfaces() []*networkInterface {
	all := slices.Collect(goals[*networkInterface](st))
	for set := range goals[*scaleSet](st) {
		all = append(all, set.Properties.Interfaces...)
	}
	return all
}

// ipConfigurationsWhere returns the interfaces' configurations for which match is true, ordered by address.
func (st *state) ipConfigurationsWhere(match func(*ipConfigurationProperties) bool) []ipConfiguration {
	var found []ipConfiguration
	for _, n := range st.interfaces() {
		for _, c := range n.Properties.IPConfigurations {
			if match(&c.Properties) {
				found = append(found, c)
			}
		}
	}
	slices.SortFunc(found, func(a, b ipConfiguration) int { return a.Properties.Address.Compare(b.Properties.Address) })
	return found
}

// interfaceGroups maps each interface's addresses, and the IDs of scale sets' pod subnets, to the ID of the
// security group that their packets pass.
func (st *state) interfaceGroups(v *virtualNetwork) (byAddress map[netip.Addr]string, byPodSubnet map[string]string) {
	byAddress, byPodSubnet = map[netip.Addr]string{}, map[string]string{}
	for _, n := range st.interfaces() {
		for _, c := range n.Properties.IPConfigurations {
			if group := n.Properties.SecurityGroup; group != nil && within(c.Properties.Subnet.ID, v.ID) {
				byAddress[c.Properties.Address] = group.ID
			}
		}
	}
	for set := range goals[*scaleSet](st) {
		for _, n := range set.Properties.Interfaces {
			if group := n.Properties.SecurityGroup; group != nil {
				byPodSubnet[key(set.Properties.PodSubnet)] = group.ID
			}
		}
	}
	return byAddress, byPodSubnet
}
