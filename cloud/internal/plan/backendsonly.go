package plan

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetnet/fleetnet/cloud"
)

// BuildBackendsOnly returns the resources that the service has, with today's pods in them.
// It is for when the options are unusable: freezing the pools too would turn a
// typo into an outage at the next rollout.
//
// Of the options it applies only the restriction, so that a client can still be shut out.
func BuildBackendsOnly(in Input) *Model {
	restriction := in.Service.Options.Restriction()
	if restriction.Empty() {
		restriction = in.Service.Restriction
	}
	in.Service.Options = cloud.Options{ClosedPorts: restriction.ClosedPorts}
	if restriction.Replaces(!in.Have.HasPublic()) {
		in.Service.Options.SourceRanges = restriction.SourceRanges
	}
	b := newBuilder(in)
	b.restriction = restriction
	b.model.Resources, b.keepSources = freeze(in.Have), len(in.Service.Options.SourceRanges) == 0
	if in.Service.PublicForbidden && in.Have.HasPublic() {
		b.model.unlisted = nil // Without their rules, those load balancers are closed too.
	}

	placed := b.place()
	for _, internal := range []bool{false, true} {
		for _, s := range b.regionalSites(placed, internal) {
			if !internal && in.Service.PublicForbidden {
				s.pods, s.vnet.ReadError = nil, nil
			}
			s.frozen = true
			b.addRegional(s)
		}
		if !internal {
			b.updateGlobalPools()
		}
	}
	b.addSecurityRules()
	if b.keepSources && !in.Service.PublicForbidden {
		b.rememberSources()
		b.rememberProbeRules()
	}
	b.model.Notices = b.listNotices()
	return &b.model
}

// updateGlobalPools lets the Global pools follow the pods. The model must have the public regions, and no others yet.
func (b *builder) updateGlobalPools() {
	for name, global := range b.model.LoadBalancers {
		if !global.Global {
			continue
		}
		global.Pools = maps.Clone(global.Pools)
		for port, pool := range global.Pools {
			// Regions that cannot be listed stay as they are.
			regions := pool.Regions.Clone()
			for _, regionName := range b.model.order {
				region := b.model.LoadBalancers[regionName]
				if _, hasRule := region.Rules[port]; hasRule && b.belongsInGlobalPool(region, port) {
					regions.Insert(region.ID)
				} else {
					regions.Delete(region.ID)
				}
			}
			global.Pools[port] = Pool{Regions: regions}
		}
		b.model.LoadBalancers[name] = global
	}
}

// ClosePublic returns the resources that the service has, less its security rules
// and the pods of its public load balancers.
func ClosePublic(have Resources) *Model {
	model := &Model{Resources: freeze(have)}
	for name, lb := range model.LoadBalancers {
		if lb.publicRegional() {
			lb.Pools = make(map[Port]Pool, len(lb.Pools))
			for port := range have.LoadBalancers[name].Pools {
				lb.Pools[port] = Pool{}
			}
			model.LoadBalancers[name] = lb
		}
	}
	return model
}

// freeze returns the load balancers and public IPs, marked to stay as they are.
func freeze(have Resources) Resources {
	frozen := NewResources()
	for name, ip := range have.IPs {
		ip.frozen = true
		frozen.IPs[name] = ip
	}
	for name, lb := range have.LoadBalancers {
		lb.frozen = true
		frozen.LoadBalancers[name] = lb
	}
	return frozen
}

func (lb LoadBalancer) publicRegional() bool {
	return !lb.Global && slices.ContainsFunc(Families, func(family corev1.IPFamily) bool { return lb.Frontends[family].PublicIP != ID{} })
}

// HasPublic reports whether a public load balancer leads to pods, or may.
func (r Resources) HasPublic() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.LoadBalancers)), LoadBalancer.publicRegional)
}

// HasInternal reports whether the service has an internal load balancer.
func (r Resources) HasInternal() bool {
	isInternal := func(lb LoadBalancer) bool { return !lb.Global && !lb.publicRegional() }
	return slices.ContainsFunc(slices.Collect(maps.Values(r.LoadBalancers)), isInternal)
}

// existingRules returns the rules that say who may connect over a family.
func (b *builder) existingRules(family corev1.IPFamily) (rules []SecurityRule) {
	for id, rule := range b.Have.SecurityRules {
		inFamily := slices.ContainsFunc(rule.Pods.UnsortedList(), func(a netip.Addr) bool { return familyOf(a) == family })
		if inFamily && id.Name != b.Cluster.RepairRuleName(b.Service.Name) && id.Name != b.Cluster.probeRuleName(b.Service.Name, family) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// existingSources stands in for the options while they are unknown. A group's
// rule keeps its sources, and a new rule admits only whom all others do.
func (b *builder) existingSources(key ruleKey) sets.Set[string] {
	var common, own sets.Set[string]
	narrow := func(set, by sets.Set[string]) sets.Set[string] {
		if set == nil {
			return by
		}
		return set.Intersection(by)
	}
	for _, rule := range b.existingRules(key.family) {
		if common = narrow(common, rule.Sources); rule.Group == key.group {
			own = narrow(own, rule.Sources)
		}
	}
	if own != nil {
		return own
	}
	return common
}

// narrowed returns those of a rule's sources that the restriction admits too. If
// there are none, the restriction is not meant for this load balancer.
func (b *builder) narrowed(sources sets.Set[string], family corev1.IPFamily) sets.Set[string] {
	var ranges []netip.Prefix
	for source := range sources {
		if prefix, err := netip.ParsePrefix(source); err == nil {
			ranges = append(ranges, prefix)
		} else if source == everyone {
			ranges = append(ranges, netip.PrefixFrom(UnroutableAddress(family), 0).Masked())
		}
	}
	common := sets.New[string]()
	for _, prefix := range b.restriction.Within(ranges) {
		if prefix.Bits() > 0 {
			common.Insert(prefix.String())
		}
	}
	if len(common) == 0 {
		return sources
	}
	return common
}

// wasOpenToAll reports whether what exists shows that the last usable options had no source ranges.
func (b *builder) wasOpenToAll(s *site) bool {
	for _, rule := range b.Have.SecurityRules {
		if rule.Sources.Has(everyone) {
			return true
		}
	}
	for _, pool := range s.have.Pools {
		for address := range pool.Pods {
			if subnet := s.vnet.subnetOf(address); subnet != nil && len(subnet.SecurityGroups)+len(b.groupsAdmitting(address)) == 0 {
				return true
			}
		}
	}
	return false
}

// rememberSources keeps the rules of a family, and points them nowhere, while none of them
// has a pod to admit. While the options are unknown, they alone say whom a new rule admits.
func (b *builder) rememberSources() {
	wantedPods := addrs{}
	for _, rule := range b.model.SecurityRules {
		wantedPods = wantedPods.Union(rule.Pods)
	}
	inUse := func(rule SecurityRule) bool {
		_, wanted := b.model.SecurityRules[rule.SecurityRuleID]
		return wanted || rule.Pods.Intersection(wantedPods).Len() > 0
	}
	for _, family := range Families {
		if rules := b.existingRules(family); !slices.ContainsFunc(rules, inUse) {
			for _, rule := range rules {
				rule.Pods = sets.New(UnroutableAddress(family))
				b.model.SecurityRules[rule.SecurityRuleID] = rule
			}
		}
	}
}

// rememberProbeRules does the same for a service that has rules for probes alone.
// While the options are unknown, they alone say that rules may be written.
func (b *builder) rememberProbeRules() {
	if len(b.model.SecurityRules) > 0 {
		return
	}
	for id, rule := range b.Have.SecurityRules {
		for _, family := range Families {
			if id.Name == b.Cluster.probeRuleName(b.Service.Name, family) {
				rule.Pods = sets.New(UnroutableAddress(family))
				b.model.SecurityRules[id] = rule
			}
		}
	}
}
