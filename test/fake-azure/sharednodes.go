package fakeazure

import (
	"net/netip"
	"slices"
)

// A node is in its cluster's own load balancer through its interface, and may be in others by its address.

// maxRulesPerInterface counts all of an interface's addresses, in all load balancers.
const maxRulesPerInterface = 300

// checkOneOfEachType holds for the pools that an interface joins. Pools of addresses are exempt.
func (n *networkInterface) checkOneOfEachType(st *state) error {
	byType := map[bool]string{}
	for _, c := range n.Properties.IPConfigurations {
		for _, ref := range c.Properties.Pools {
			lb := goal[*loadBalancer](st, ref.ID)
			if other, has := byType[lb.internal()]; has && other != lb.ID {
				return invalid("NetworkInterfaceUsesMultipleLoadBalancersOfSameType",
					"Network interface %s joins both %s and %s, but may join one public and one internal load balancer.", n.ID, other, lb.ID)
			}
			byType[lb.internal()] = lb.ID
		}
	}
	return nil
}

// backendsOf returns the addresses that a rule leads to: those that its pool lists, and those of the interfaces that join it.
func (lb *loadBalancer) backendsOf(r *rule, interfaces []*networkInterface) (addresses []netip.Addr) {
	for _, m := range lb.members(r) {
		addresses = append(addresses, m.Properties.Address)
	}
	isItsPool := func(ref reference) bool { return r.Properties.Pool != nil && key(ref.ID) == key(r.Properties.Pool.ID) }
	for _, n := range interfaces {
		for _, c := range n.Properties.IPConfigurations {
			if slices.ContainsFunc(c.Properties.Pools, isItsPool) {
				addresses = append(addresses, c.Properties.Address)
			}
		}
	}
	return addresses
}

// checkRulesPerInterface refuses a write of lb that leads too many rules to one of its own backends.
func (lb *loadBalancer) checkRulesPerInterface(st *state) error {
	vnet, all, total := lb.vnetID(), []*loadBalancer{lb}, len(lb.Properties.Rules)
	for other := range goals[*loadBalancer](st) {
		if other.ID != lb.ID && !other.global() {
			all, total = append(all, other), total+len(other.Properties.Rules)
		}
	}
	if total <= maxRulesPerInterface {
		return nil
	}
	interfaces := st.interfaces()
	owners := map[netip.Addr]string{}
	for _, n := range interfaces {
		for _, c := range n.Properties.IPConfigurations {
			if vnet == "" || within(c.Properties.Subnet.ID, vnet) {
				owners[c.Properties.Address] = n.ID
			}
		}
	}
	rules := map[string]int{}
	for _, each := range all {
		for i := range each.Properties.Rules {
			reached := map[string]bool{}
			for _, address := range each.backendsOf(&each.Properties.Rules[i], interfaces) {
				id := owners[address]
				if id == "" || reached[id] || each != lb && rules[id] == 0 {
					continue
				}
				if reached[id], rules[id] = true, rules[id]+1; rules[id] > maxRulesPerInterface {
					return limitReached("LoadBalancerRuleCountLimitReachedForNic", id, "load balancing rules", maxRulesPerInterface)
				}
			}
		}
	}
	return nil
}
