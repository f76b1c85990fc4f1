package fakeazure

import (
	"net/netip"
	"slices"
	"strings"
)

const (
	protocolAll   = "All"
	protocolHTTP  = "Http"
	protocolHTTPS = "Https"

	distributionDefault  = "Default"
	distributionSourceIP = "SourceIP"

	allProbedUp = "AllProbedUp"
)

type rule = child[ruleProperties]

type ruleProperties struct {
	provisioning
	Frontend     *reference  `json:"frontendIPConfiguration"`
	Pool         *reference  `json:"backendAddressPool,omitempty"`
	Pools        []reference `json:"backendAddressPools,omitempty"`
	Probe        *reference  `json:"probe,omitempty"`
	Protocol     string      `json:"protocol"`
	FrontendPort int         `json:"frontendPort"`
	BackendPort  int         `json:"backendPort"`
	IdleTimeout  *int        `json:"idleTimeoutInMinutes"`
	Distribution string      `json:"loadDistribution"`
	FloatingIP   bool        `json:"enableFloatingIP"`
	TCPReset     bool        `json:"enableTcpReset"`
	DisableSNAT  bool        `json:"disableOutboundSnat"`
}

// serves reports whether the rule takes traffic for a port.
func (p *ruleProperties) serves(protocol string, port int) bool {
	return p.Protocol == protocolAll || p.Protocol == protocol && p.FrontendPort == port
}

type probeProperties struct {
	provisioning
	Protocol   string      `json:"protocol"`
	Port       int         `json:"port"`
	Path       string      `json:"requestPath,omitempty"`
	Interval   *int        `json:"intervalInSeconds"`
	Count      *int        `json:"numberOfProbes"`
	Threshold  *int        `json:"probeThreshold"`
	WhenAllOff string      `json:"noHealthyBackendsBehavior,omitempty"`
	Rules      []reference `json:"loadBalancingRules,omitempty"`
}

var portsBannedForHTTP = []int{19, 21, 25, 70, 110, 119, 143, 220, 993}

func (lb *loadBalancer) admitProbes(*write, *loadBalancer) error {
	for i := range lb.Properties.Probes {
		id, p := lb.Properties.Probes[i].ID, &lb.Properties.Probes[i].Properties
		orDefault(&p.Interval, 15)
		orDefault(&p.Count, 2)
		orDefault(&p.Threshold, 1)
		if err := firstError(
			requiredEnum("probe protocol", &p.Protocol, protocolTCP, protocolHTTP, protocolHTTPS),
			requiredEnum("noHealthyBackendsBehavior", &p.WhenAllOff, "", "AllProbedDown", allProbedUp),
		); err != nil {
			return err
		}
		switch {
		case p.Port < 1 || p.Port > 65535:
			return invalid("PortValueIsOutOfRange", "The port of probe %s must be between 1 and 65535.", id)
		case *p.Interval < 5:
			return invalid("ProbeIntervalIsOutOfRange", "The interval of probe %s must be at least 5 seconds.", id)
		case *p.Threshold < 1:
			return invalid("ProbeThresholdIsOutOfRange", "The threshold of probe %s must be at least 1.", id)
		case p.Protocol == protocolTCP && p.Path != "":
			return invalid("ProbeRequestPathMustBeNullIfProtocolIsTcp", "TCP probe %s cannot have a request path.", id)
		case p.Protocol != protocolTCP && p.Path == "":
			return invalid("ProbeRequestPathIsRequired", "HTTP probe %s needs a request path.", id)
		case strings.ContainsAny(p.Path, " \t\r\n"):
			return invalid("ProbeRequestPathIsInvalid", "The request path of probe %s is not a valid URI path.", id)
		case p.Protocol == protocolHTTP && slices.Contains(portsBannedForHTTP, p.Port):
			return invalid("ProbePortNotAllowedForHttp", "HTTP probe %s cannot use port %d.", id, p.Port)
		}
	}
	return nil
}

// members returns the members of the rule's pool.
func (lb *loadBalancer) members(r *rule) []member {
	if r.Properties.Pool == nil {
		return nil
	}
	return lb.Properties.Pools.withID(r.Properties.Pool.ID).Properties.Members
}

func (lb *loadBalancer) admitRules(*write, *loadBalancer) error {
	perFrontend, total := map[string]int{}, 0
	for i := range lb.Properties.Rules {
		r := &lb.Properties.Rules[i]
		if err := firstError(lb.resolveRule(r), lb.admitRule(r)); err != nil {
			return err
		}
		p := &r.Properties
		for j := range lb.Properties.Rules[:i] {
			other := &lb.Properties.Rules[j]
			o := &other.Properties
			if o.Frontend.ID == p.Frontend.ID && (o.serves(p.Protocol, p.FrontendPort) || p.Protocol == protocolAll) {
				return invalid("RulesUseSameFrontendPortProtocolAndIPConfig",
					"Rules %s and %s use the same frontend, protocol and port.", other.ID, r.ID)
			}
			sameBackend := o.Pool != nil && p.Pool != nil && *o.Pool == *p.Pool && o.Protocol == p.Protocol && o.BackendPort == p.BackendPort
			if sameBackend && (!o.FloatingIP || !p.FloatingIP) {
				return invalid("RulesUseSameBackendPortProtocolAndPool",
					"Rules %s and %s, with floating IP disabled, use the same protocol %s, backend port %d and pool.",
					other.ID, r.ID, p.Protocol, p.BackendPort)
			}
		}
		size := len(lb.members(r))
		perFrontend[p.Frontend.ID] += size
		total += size
		if perFrontend[p.Frontend.ID] > 10_000 {
			return limitReached("LoadBalancerBackendIPConfigurationCountLimitReached", p.Frontend.ID, "backend addresses times rules", 10_000)
		}
	}
	if total > 500_000 {
		return limitReached("LoadBalancerBackendIPConfigurationCountLimitReached", lb.ID, "backend addresses times rules", 500_000)
	}
	return nil
}

func (lb *loadBalancer) resolveRule(r *rule) error {
	p := &r.Properties
	if p.Frontend == nil {
		return invalid("LoadBalancingRuleMissingFrontend", "Rule %s has no frontend.", r.ID)
	}
	if _, err := lb.Properties.Frontends.resolve(p.Frontend, r.ID); err != nil {
		return err
	}
	if p.Pool == nil && len(p.Pools) > 0 {
		p.Pool = &p.Pools[0]
	}
	if p.Pool != nil {
		if _, err := lb.Properties.Pools.resolve(p.Pool, r.ID); err != nil {
			return err
		}
		if slices.ContainsFunc(p.Pools, func(ref reference) bool { return !same(ref.ID, p.Pool.ID) }) {
			return invalid("LoadBalancingRuleHasSeveralPools",
				"backendAddressPool and backendAddressPools of rule %s must name the same single pool.", r.ID)
		}
		p.Pools = []reference{*p.Pool}
	}
	if p.Probe != nil {
		_, err := lb.Properties.Probes.resolve(p.Probe, r.ID)
		return err
	}
	return nil
}

func (lb *loadBalancer) admitRule(r *rule) error {
	p := &r.Properties
	orDefault(&p.IdleTimeout, 4)
	if err := firstError(
		requiredEnum("rule protocol", &p.Protocol, protocolTCP, protocolUDP, protocolAll),
		enum("loadDistribution", &p.Distribution, distributionDefault, distributionSourceIP, "SourceIPProtocol"),
	); err != nil {
		return err
	}
	highAvailability := p.Protocol == protocolAll
	switch {
	case highAvailability && (!lb.internal() || p.FrontendPort != 0 || p.BackendPort != 0):
		return invalid("HAPortsRuleNotAllowed", "Rule %s has protocol All, which needs an internal load balancer and both ports 0.", r.ID)
	case !highAvailability && (p.FrontendPort < 1 || p.FrontendPort > 65534 || p.BackendPort < 1 || p.BackendPort > 65535):
		return invalid("PortValueIsOutOfRange", "Rule %s needs a frontend port from 1 to 65534 and a backend port from 1 to 65535.", r.ID)
	case *p.IdleTimeout < 4 || *p.IdleTimeout > 100:
		return invalid("LoadBalancingRuleIdleTimeoutIsOutOfRange", "The idle timeout of rule %s must be between 4 and 100 minutes.", r.ID)
	case lb.global() && p.FrontendPort != p.BackendPort:
		return invalid("GlobalLoadBalancerRuleCannotTranslatePorts", "The frontend and backend ports of Global rule %s must be equal.", r.ID)
	case lb.global() && p.TCPReset:
		return invalid("GlobalLoadBalancerRuleCannotEnableTcpReset", "Global rule %s cannot enable TCP reset.", r.ID)
	case lb.global() && p.Protocol == protocolUDP && p.FrontendPort == 3:
		return invalid("GlobalLoadBalancerRulePortNotSupported", "Global rule %s cannot use UDP port 3.", r.ID)
	}
	return nil
}

// ruleFor returns the rule that serves a port of a frontend, or nil.
func (lb *loadBalancer) ruleFor(frontendID, protocol string, port int) *rule {
	for i := range lb.Properties.Rules {
		if r := &lb.Properties.Rules[i]; same(r.Properties.Frontend.ID, frontendID) && r.Properties.serves(protocol, port) {
			return r
		}
	}
	return nil
}

// checkRegionalRules checks each new pairing of a Global rule with a regional frontend.
func (lb *loadBalancer) checkRegionalRules(st *state, old *loadBalancer) error {
	for i := range lb.Properties.Rules {
		r := &lb.Properties.Rules[i]
		p := &r.Properties
		var paired []member
		if before := old.ruleFor(p.Frontend.ID, p.Protocol, p.FrontendPort); before != nil {
			paired = old.members(before)
		}
		family := familyOf(st.addressOf(lb.Properties.Frontends.withID(p.Frontend.ID)))
		for _, m := range lb.members(r) {
			id := m.target()
			if slices.ContainsFunc(paired, func(other member) bool { return other.target() == id }) {
				continue
			}
			regional := goal[*loadBalancer](st, id)
			if familyOf(st.addressOf(regional.Properties.Frontends.withID(id))) != family {
				return invalid("GlobalLoadBalancerAddressFamilyMismatch",
					"Global rule %s has an %s frontend, but %s is of the other family.", r.ID, family, id)
			}
			if regional.ruleFor(id, p.Protocol, p.BackendPort) == nil {
				return invalid("GlobalLoadBalancerBackendPortMustMatchRegionalRule",
					"Global rule %s uses %s port %d, for which %s has no rule.", r.ID, p.Protocol, p.BackendPort, id)
			}
		}
	}
	return nil
}

func (lb *loadBalancer) checkExclusivePorts(st *state) error {
	if !st.settings().ExclusiveBackendPorts {
		return nil
	}
	type target struct {
		address  netip.Addr
		protocol string
		port     int
	}
	users, interfaces := map[target]string{}, st.interfaces()
	visit := func(owner *loadBalancer, code string) error {
		for i := range owner.Properties.Rules {
			r := &owner.Properties.Rules[i]
			for _, address := range owner.backendsOf(r, interfaces) {
				t := target{address, r.Properties.Protocol, r.Properties.BackendPort}
				if user, taken := users[t]; taken && !r.Properties.FloatingIP {
					return invalid(code, "Rules %s and %s both use %s port %d of %s.", user, r.ID, t.protocol, t.port, t.address)
				}
				if owner == lb {
					users[t] = r.ID
				}
			}
		}
		return nil
	}
	err := visit(lb, "RulesUseSameBackendPortProtocolAndIPConfig")
	for other := range goals[*loadBalancer](st) {
		// One whose pools only interfaces join names no VNet.
		inSameVNet := other.vnetID() == lb.vnetID() || other.vnetID() == ""
		if err == nil && other.ID != lb.ID && !other.global() && other.internal() == lb.internal() && inSameVNet {
			err = visit(other, "RulesOfSameLoadBalancerTypeUseSameBackendPortProtocolAndIPConfig")
		}
	}
	return err
}
