package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/text"
)

// MaxPorts is the most that a service can have. An EndpointSlice holds no more.
const MaxPorts = 100

// unionOfPorts keeps each port unless an older export has its name, or its protocol and number.
func unionOfPorts(oldestFirst []Export) (union []netv1alpha1.ServicePort) {
	for _, export := range oldestFirst {
		for _, port := range sortedPorts(export.Ports) {
			clashes := slices.ContainsFunc(union, func(kept netv1alpha1.ServicePort) bool {
				return kept.Name == port.Name || kept.Protocol == port.Protocol && kept.Port == port.Port
			})
			if !clashes && len(union) < MaxPorts {
				union = append(union, netv1alpha1.ServicePort{Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port})
			}
		}
	}
	return sortedPorts(union)
}

// Route returns the merged port whose traffic an exporter's port gets. It gets
// none if an older export gave its name to another number.
func Route(merged []netv1alpha1.ServicePort, exported netv1alpha1.EndpointPort) (netv1alpha1.ServicePort, bool) {
	sameNumber := func(p netv1alpha1.ServicePort) bool {
		return p.Protocol == exported.Protocol && p.Port == exported.ServicePort
	}
	i := slices.IndexFunc(merged, func(p netv1alpha1.ServicePort) bool { return p.Name == exported.Name })
	if i < 0 {
		i = slices.IndexFunc(merged, sameNumber)
	}
	if i < 0 || !sameNumber(merged[i]) {
		return netv1alpha1.ServicePort{}, false
	}
	return merged[i], true
}

func sortedPorts(ports []netv1alpha1.ServicePort) []netv1alpha1.ServicePort {
	return slices.SortedFunc(slices.Values(ports), func(a, b netv1alpha1.ServicePort) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Name, b.Name))
	})
}

func samePorts(a, b []netv1alpha1.ServicePort) bool {
	return slices.EqualFunc(sortedPorts(a), sortedPorts(b), func(a, b netv1alpha1.ServicePort) bool {
		return a.Name == b.Name && a.Protocol == b.Protocol && a.Port == b.Port && ptr.Equal(a.AppProtocol, b.AppProtocol)
	})
}

func describePorts(ports []netv1alpha1.ServicePort) string {
	var described []string
	for _, port := range sortedPorts(ports) {
		summary := strings.TrimSpace(fmt.Sprintf("%s %d/%s", port.Name, port.Port, port.Protocol))
		if port.AppProtocol != nil {
			summary += " " + text.Quote(*port.AppProtocol)
		}
		described = append(described, summary)
	}
	return "[" + text.Few(described, 20) + "]"
}

// PortName names a merged port in the derived Service and its slices. A union
// can put an unnamed port beside others, which a Service does not allow.
func PortName(all []netv1alpha1.ServicePort, port netv1alpha1.ServicePort) string {
	if port.Name != "" || len(all) == 1 {
		return port.Name
	}
	for attempt := 0; ; attempt++ {
		name := fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), port.Port)
		if attempt > 0 {
			name = fmt.Sprintf("%s-%d", name, attempt)
		}
		if !slices.ContainsFunc(all, func(other netv1alpha1.ServicePort) bool { return other.Name == name }) {
			return name
		}
	}
}
