package fakeazure

import (
	"encoding/json"
	"slices"
)

type loadBalancer struct {
	header
	SKU        sku `json:"sku"`
	Properties struct {
		provisioning
		Frontends childList[frontendProperties] `json:"frontendIPConfigurations"`
		Pools     childList[poolProperties]     `json:"backendAddressPools"`
		Rules     childList[ruleProperties]     `json:"loadBalancingRules"`
		Probes    childList[probeProperties]    `json:"probes"`
		// These three are stored and counted, but carry no traffic.
		NATRules      []json.RawMessage `json:"inboundNatRules,omitempty"`
		NATPools      []json.RawMessage `json:"inboundNatPools,omitempty"`
		OutboundRules []json.RawMessage `json:"outboundRules,omitempty"`
	} `json:"properties"`
}

func (lb *loadBalancer) status() *provisioning { return &lb.Properties.provisioning }
func (lb *loadBalancer) global() bool          { return lb.SKU.Tier == tierGlobal }

func (lb *loadBalancer) internal() bool {
	return len(lb.Properties.Frontends) > 0 && lb.Properties.Frontends[0].Properties.Subnet != nil
}

func (lb *loadBalancer) children(kind string) collection {
	switch kind {
	case childFrontends:
		return &lb.Properties.Frontends
	case childPools:
		return &lb.Properties.Pools
	case childRules:
		return &lb.Properties.Rules
	default:
		return &lb.Properties.Probes
	}
}

// vnetIDs lists each VNet that a frontend, a pool or a member names.
func (lb *loadBalancer) vnetIDs() []string {
	var ids []string
	add := func(ref *reference) {
		if ref != nil && !slices.Contains(ids, topOf(ref.ID)) {
			ids = append(ids, topOf(ref.ID))
		}
	}
	for _, f := range lb.Properties.Frontends {
		add(f.Properties.Subnet)
	}
	for _, p := range lb.Properties.Pools {
		add(p.Properties.VNet)
		for _, m := range p.Properties.Members {
			add(m.Properties.VNet)
			add(m.Properties.Subnet)
		}
	}
	return ids
}

// vnetID returns the one VNet that an admitted load balancer serves, or "".
func (lb *loadBalancer) vnetID() string {
	if ids := lb.vnetIDs(); len(ids) > 0 {
		return ids[0]
	}
	return ""
}

func (lb *loadBalancer) links(scope path) []link {
	var links []link
	add := func(action string, ref *reference) {
		if ref != nil && !slices.Contains(links, link{provider + action, ref.ID}) {
			links = append(links, link{provider + action, ref.ID})
		}
	}
	for _, f := range lb.Properties.Frontends {
		if scope.covers(childFrontends, f.Name) {
			add("/publicIPAddresses/join/action", f.Properties.PublicIP)
			add("/virtualNetworks/subnets/join/action", f.Properties.Subnet)
		}
	}
	for _, p := range lb.Properties.Pools {
		if !scope.covers(childPools, p.Name) {
			continue
		}
		add("/virtualNetworks/joinLoadBalancer/action", p.Properties.VNet)
		if vnet := p.Properties.VNet; vnet != nil && !within(vnet.ID, subscriptionOf(lb.ID)) {
			add("/loadBalancers/backendAddressPools/join/action", &reference{lb.ID})
			add("/loadBalancers/backendAddressPools/join/action", vnet)
		}
		for _, m := range p.Properties.Members {
			add("/virtualNetworks/joinLoadBalancer/action", m.Properties.VNet)
			add("/virtualNetworks/subnets/joinLoadBalancer/action", m.Properties.Subnet)
			add("/loadBalancers/frontendIPConfigurations/join/action", m.Properties.Frontend)
		}
	}
	return links
}

func (lb *loadBalancer) admit(w *write) error {
	old, existed := w.old.(*loadBalancer)
	var oldSKU *sku
	if existed {
		oldSKU = &old.SKU
	} else {
		old = &loadBalancer{}
		if w.count(&lb.header, subscriptionOf(lb.ID), lb.Location) >= 1000 {
			return limitReached("LoadBalancerCountLimitReached", lb.ID, "load balancers for this subscription in this region", 1000)
		}
	}
	if err := firstError(lb.SKU.admit(&lb.header, oldSKU), lb.checkShape()); err != nil {
		return err
	}
	for _, step := range []func(*write, *loadBalancer) error{lb.admitFrontends, lb.admitPools, lb.admitProbes, lb.admitRules} {
		if err := step(w, old); err != nil {
			return err
		}
	}
	if ids := lb.vnetIDs(); len(ids) > 1 {
		return invalid("LoadBalancerBackendAddressesMustBelongToSameVNET",
			"The backend addresses and private frontends of load balancer %s must belong to one virtual network, but %s and %s are used.",
			lb.ID, ids[0], ids[1])
	}
	if lb.global() {
		return lb.checkRegionalRules(w.state, old)
	}
	return firstError(lb.checkExclusivePorts(w.state), lb.checkRulesPerInterface(w.state))
}

func (lb *loadBalancer) checkShape() error {
	p := &lb.Properties
	extras := len(p.Probes) + len(p.NATRules) + len(p.NATPools) + len(p.OutboundRules)
	switch {
	case len(p.Frontends) == 0 && extras+len(p.Pools)+len(p.Rules) > 0:
		return invalid("LoadBalancerWithoutFrontendIPCantHaveChildResources",
			"Load balancer %s has no frontend IP configuration, so it cannot have child resources.", lb.ID)
	case lb.global() && extras > 0:
		return invalid("GlobalLoadBalancerCanOnlyContainLoadBalancingRules",
			"Global load balancer %s cannot have probes, NAT rules or outbound rules.", lb.ID)
	case len(p.Frontends) > 600:
		return limitReached("LoadBalancerFrontendIPConfigurationCountLimitReached", lb.ID, "frontends", 600)
	case len(p.Rules)+len(p.NATRules) > 1500:
		return limitReached("LoadBalancerRuleCountLimitReached", lb.ID, "rules", 1500)
	}
	return nil
}

// globalUser returns a Global pool that holds the given frontend, or any frontend of
// the given load balancer, or nil.
func (st *state) globalUser(id string) *pool {
	for lb := range st.loadBalancers() {
		if !lb.global() {
			continue
		}
		for i, p := range lb.Properties.Pools {
			if slices.ContainsFunc(p.Properties.Members, func(m member) bool { return within(m.Properties.Frontend.ID, id) }) {
				return &lb.Properties.Pools[i]
			}
		}
	}
	return nil
}

func (lb *loadBalancer) checkDelete(st *state) error {
	if user := st.globalUser(lb.ID); user != nil {
		return invalid("NotAllowedToDeleteLoadBalancerWithFrontendIpConfigurationInUseByGlobalLB",
			"Load balancer %s cannot be deleted because %s uses one of its frontends.", lb.ID, user.ID)
	}
	return nil
}

func (lb *loadBalancer) present(st *state) {
	p := &lb.Properties
	users := map[string][]reference{}
	for _, rule := range p.Rules {
		for _, ref := range []*reference{rule.Properties.Frontend, rule.Properties.Pool, rule.Properties.Probe} {
			if ref != nil {
				users[ref.ID] = append(users[ref.ID], reference{rule.ID})
			}
		}
	}
	for i := range p.Frontends {
		p.Frontends[i].Properties.Rules = users[p.Frontends[i].ID]
	}
	for i := range p.Probes {
		p.Probes[i].Properties.Rules = users[p.Probes[i].ID]
	}
	for i := range p.Pools {
		p.Pools[i].Properties.Rules = users[p.Pools[i].ID]
		for j, m := range p.Pools[i].Properties.Members {
			if regional := goal[*loadBalancer](st, m.target()); lb.global() && regional != nil {
				p.Pools[i].Properties.Members[j].Properties.Address = st.addressOf(regional.Properties.Frontends.withID(m.target()))
			}
		}
	}
}
