package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetnet/fleetnet/cloud"
)

// The protocols of a probe.
const (
	probeTCP   = "Tcp"
	probeHTTP  = "Http"
	probeHTTPS = "Https"
)

// noHTTPProbePorts are the ports that Azure refuses to probe with HTTP.
var noHTTPProbePorts = []int32{19, 21, 25, 70, 110, 119, 143, 220, 993}

func (b *builder) probed(port cloud.Port) bool {
	return !slices.Contains(b.Service.Options.UnprobedPorts, port.Number)
}

// rule returns the rule that the options ask for, to lead port to the backend port of pods.
func (b *builder) rule(port cloud.Port, backend int32, pods []pod) Rule {
	options := b.Service.Options
	rule := Rule{BackendPort: backend, Distribution: b.distribution()}
	if port.Protocol != corev1.ProtocolTCP {
		return rule
	}
	rule.IdleMinutes, rule.TCPReset = cmp.Or(options.IdleMinutes, 4), !options.NoTCPReset
	if !b.probed(port) {
		return rule
	}

	own := options.PortProbes[port.Number]
	rule.Probe = cloud.Probe{
		Protocol:        b.probeProtocol(port),
		IntervalSeconds: cmp.Or(own.IntervalSeconds, options.Probe.IntervalSeconds, 5),
		Threshold:       cmp.Or(own.Threshold, options.Probe.Threshold, 2),
	}
	var found bool
	switch rule.ProbePort, found = b.probePort(port, backend, pods); {
	case !found:
		// The path is meant for the other port, and might fail every pod here.
		b.ignoredf("%s gets a TCP probe of its own target port: "+
			"the service has no TCP port %q, which its health-probe_port annotation names", describe(port), own.Port)
		rule.ProbePort, rule.Probe.Protocol = backend, probeTCP
	case rule.Probe.Protocol == probeTCP:
	case slices.Contains(noHTTPProbePorts, rule.ProbePort):
		b.ignoredf("%s gets a TCP probe: Azure refuses HTTP probes of port %d", describe(port), rule.ProbePort)
		rule.Probe.Protocol = probeTCP
	default:
		rule.Probe.Path = cmp.Or(own.Path, options.Probe.Path, "/")
	}
	return rule
}

// probeProtocol applies the annotations for all ports only to ports that may speak HTTP.
func (b *builder) probeProtocol(port cloud.Port) string {
	all, own := b.Service.Options.Probe, b.Service.Options.PortProbes[port.Number]
	declared := declaredHTTP(port)
	switch {
	case own.Protocol != "":
		return own.Protocol
	case all.Protocol == probeTCP, all.Protocol == "" && all.Path == "" && own.Path == "":
		return probeTCP
	case declared != "":
		return declared
	case own.Path != "":
		return cmp.Or(all.Protocol, probeHTTP)
	case port.AppProtocol != "":
		return probeTCP
	case all.Protocol != "":
		return all.Protocol
	case slices.ContainsFunc(b.Service.Ports, func(other cloud.Port) bool { return declaredHTTP(other) != "" }):
		// The service says which of its ports speak HTTP, and this is not one.
		return probeTCP
	default:
		return probeHTTP
	}
}

// declaredHTTP returns the protocol of an HTTP probe that suits the port's appProtocol, or "".
func declaredHTTP(port cloud.Port) string {
	for _, protocol := range []string{probeHTTP, probeHTTPS} {
		if strings.EqualFold(port.AppProtocol, protocol) {
			return protocol
		}
	}
	return ""
}

// probePort returns the pods' port to probe. A port of the service stands for its target port.
func (b *builder) probePort(port cloud.Port, backend int32, pods []pod) (_ int32, found bool) {
	chosen := b.Service.Options.PortProbes[port.Number].Port
	if chosen == "" {
		return backend, true
	}
	number, err := strconv.ParseInt(chosen, 10, 32)
	named := find(b.Service.Ports, func(other cloud.Port) bool {
		return other.Protocol == corev1.ProtocolTCP && (other.Number == int32(number) || strings.EqualFold(other.Name, chosen))
	})
	if named == nil {
		// A node passes on only the service's ports, so a probe of any other port of the pods would fail them all.
		return int32(number), err == nil && !leadsToNodes(port, backend, pods)
	}
	return backendPort(*named, listeners(port, backend, pods), 0), true
}

// needsProbe reports whether a UDP rule is to borrow a probe. A frozen one keeps
// what it has, unless the TCP port that it borrowed from has moved.
func (b *builder) needsProbe(lb *LoadBalancer, port cloud.Port, rule Rule) bool {
	if !lb.frozen {
		return b.probed(port)
	}
	for key, lender := range lb.Rules {
		if key.Protocol == corev1.ProtocolTCP && lender.ProbePort == rule.ProbePort {
			return false
		}
	}
	return rule.ProbePort != 0 && !lb.unreadable
}

// borrowProbe finds a probe for a UDP port, which Azure cannot probe: that of a
// TCP port that all its pods serve.
func borrowProbe(rules map[Port]Rule, pools map[Port]Pool, family corev1.IPFamily, members []pod) (int32, cloud.Probe) {
	for _, key := range SortedPorts(rules) {
		rule := rules[key]
		lacks := func(p pod) bool { _, in := pools[key].Pods[p.Address]; return !in }
		if key.Family == family && key.Protocol == corev1.ProtocolTCP && rule.ProbePort != 0 && !slices.ContainsFunc(members, lacks) {
			return rule.ProbePort, rule.Probe
		}
	}
	return 0, cloud.Probe{}
}
