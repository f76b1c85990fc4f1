package admission

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/text"
)

var (
	// azurePlatform serves DNS, probes and the VM agent in every VNet.
	azurePlatform = netip.MustParseAddr("168.63.129.16")
	// Linux takes some of these addresses to mean the host itself.
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
)

// PodRanges are where a member's endpoints must lie. The zero value allows any address.
type PodRanges struct {
	declared   string
	prefixes   []netip.Prefix
	unreadable bool
	// nodeRanges is as declared. Its CIDRs are among the prefixes.
	nodeRanges string
}

// ParsePodRanges reads CIDRs separated by commas or spaces. An entry that
// cannot be read allows nothing, and the refusals say so.
func ParsePodRanges(value string) PodRanges {
	prefixes, err := ParseCIDRs(value)
	return PodRanges{declared: strings.Join(text.List(value), ","), prefixes: prefixes, unreadable: err != nil}
}

// ParseCIDRs returns the CIDRs in the lists, and an error that names one that it could not read.
func ParseCIDRs(lists ...string) (prefixes []netip.Prefix, err error) {
	for _, entry := range text.List(strings.Join(lists, ",")) {
		if prefix, parseErr := netip.ParsePrefix(entry); parseErr == nil {
			prefixes = append(prefixes, prefix.Masked())
		} else {
			err = fmt.Errorf("%q is not a CIDR, such as 10.1.0.0/20", entry)
		}
	}
	return prefixes, err
}

// Union returns the entries of both that can be read.
func (r PodRanges) Union(other PodRanges) PodRanges {
	var usable []string
	for _, prefix := range slices.Concat(other.prefixes, r.prefixes) {
		if !slices.Contains(usable, prefix.String()) {
			usable = append(usable, prefix.String())
		}
	}
	return ParsePodRanges(strings.Join(usable, ","))
}

// WithNodeRanges also allows a member's node ranges. Pods on the host's network lie there too, so neither is for one kind alone.
func (r PodRanges) WithNodeRanges(nodes PodRanges) PodRanges {
	r.nodeRanges, r.prefixes, r.unreadable = nodes.declared, slices.Concat(r.prefixes, nodes.prefixes), r.unreadable || nodes.unreadable
	return r
}

// ForOwnPods returns the ranges that the member applies to its own pods. They never cross the network, so node ranges alone set no limit.
func (r PodRanges) ForOwnPods() string {
	if r.declared == "" || r.nodeRanges == "" {
		return r.declared
	}
	return r.declared + "," + r.nodeRanges
}

// Readable reports whether every entry is a CIDR.
func (r PodRanges) Readable() bool { return !r.unreadable }

// String returns the pod ranges as declared.
func (r PodRanges) String() string { return r.declared }

func (r PodRanges) refusal(address netip.Addr, isNode bool) string {
	if r.declared+r.nodeRanges == "" || slices.ContainsFunc(r.prefixes, func(p netip.Prefix) bool { return p.Contains(address) }) {
		return ""
	}
	var outside []string
	if r.declared != "" {
		outside = append(outside, "pod ranges "+text.Quote(r.declared))
	}
	if r.nodeRanges != "" {
		outside = append(outside, "node ranges "+text.Quote(r.nodeRanges))
	}
	why := "outside the member's " + strings.Join(outside, " and ")
	if r.unreadable {
		why += ", not all of which are CIDRs"
	}
	if isNode && r.nodeRanges == "" {
		why += "; list its nodes' CIDRs in annotation " + netv1alpha1.AnnotationNodeRanges + " of its hub namespace"
	}
	return why
}

// Refused is an endpoint, or a whole slice, that is not served.
type Refused struct {
	What string
	Why  string
}

// Slice returns what may be served of a member's slice, given the ports that it
// exports. It returns nil if the whole slice is refused.
func Slice(
	member string, ranges PodRanges, exported []netv1alpha1.ServicePort, slice netv1alpha1.EndpointSliceSpec,
) (*netv1alpha1.EndpointSliceSpec, []Refused) {
	source, owner := slice.EndpointSliceReference, slice.OwnerServiceReference.Key()
	if source.ClusterID != member {
		return nil, []Refused{{"slice " + text.Quote(source.Name), wrongCluster(source.ClusterID, member)}}
	}
	source = netv1alpha1.ObjectReference{ClusterID: member, Kind: "EndpointSlice", Namespace: owner.Namespace, Name: source.Name}
	source.NamespacedName = source.Key().String()
	admitted := slice
	admitted.EndpointSliceReference, admitted.OwnerServiceReference.NamespacedName = source, owner.String()
	admitted.Ports = servedPorts(exported, slice.Ports)

	var refused []Refused
	admitted.Endpoints = make([]netv1alpha1.Endpoint, 0, len(slice.Endpoints))
	for _, endpoint := range slice.Endpoints {
		addresses := make([]string, 0, len(endpoint.Addresses))
		for _, value := range endpoint.Addresses {
			address, why := checkAddress(value, slice.AddressType)
			if why == "" {
				why = ranges.refusal(address, slice.Nodes)
			}
			if why == "" {
				why = checkNames(endpoint)
			}
			if why != "" {
				refused = append(refused, Refused{text.Quote(value), why})
			} else {
				addresses = append(addresses, address.String())
			}
		}
		if endpoint.Addresses = addresses; len(addresses) > 0 {
			admitted.Endpoints = append(admitted.Endpoints, endpoint)
		}
	}
	return &admitted, refused
}

// servedPorts pairs a slice's ports with the service's by name, as kube-proxy does.
func servedPorts(exported []netv1alpha1.ServicePort, ports []netv1alpha1.EndpointPort) (served []netv1alpha1.EndpointPort) {
	for _, p := range exported {
		i := slices.IndexFunc(ports, func(port netv1alpha1.EndpointPort) bool { return port.Name == p.Name && port.Protocol == p.Protocol })
		if i >= 0 {
			served = append(served, netv1alpha1.EndpointPort{Name: p.Name, Protocol: p.Protocol, Port: ports[i].Port, ServicePort: p.Port})
		}
	}
	return served
}

func checkAddress(value string, family discoveryv1.AddressType) (_ netip.Addr, why string) {
	address, err := netip.ParseAddr(value)
	switch {
	case err != nil, address.Zone() != "", address.Is4In6(), address.Is4() != (family == discoveryv1.AddressTypeIPv4):
		why = fmt.Sprintf("not an %s address", family)
	case !address.IsGlobalUnicast(), thisNetwork.Contains(address):
		why = "a loopback, link-local, multicast or unspecified address"
	case address == azurePlatform:
		why = "Azure's platform address"
	}
	return address, why
}

func checkNames(endpoint netv1alpha1.Endpoint) (why string) {
	switch {
	case endpoint.Hostname != "" && len(validation.IsDNS1123Label(endpoint.Hostname)) > 0:
		return "the hostname is not a DNS label"
	case endpoint.NodeName != "" && len(validation.IsDNS1123Subdomain(endpoint.NodeName)) > 0:
		return "the node name is not valid"
	case endpoint.Zone != "" && len(validation.IsValidLabelValue(endpoint.Zone)) > 0:
		return "the zone is not a label value"
	}
	return ""
}

// Describe lists refusals, grouped by cause. The order given does not matter.
func Describe(refused []Refused) string {
	byCause := map[string][]string{}
	for _, r := range refused {
		byCause[r.Why] = append(byCause[r.Why], r.What)
	}
	var parts []string
	for why, what := range byCause {
		slices.Sort(what)
		parts = append(parts, fmt.Sprintf("%s (%s)", text.Few(what, 3), why))
	}
	slices.Sort(parts)
	return "the hub leaves out " + text.Few(parts, 8) + "; the rest are served"
}
