package fill

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Port is a port of the Service, and the import's port that serves it.
type Port struct {
	Name     string          `json:"name,omitempty"`
	Protocol corev1.Protocol `json:"protocol"`
	Number   int32           `json:"port"`
	// From is the name of the port in the derived Service.
	From string `json:"from,omitempty"`
}

// match returns the import's port for one of a Service's.
func match(service *corev1.Service, port corev1.ServicePort, imported []netv1alpha1.ServicePort) (string, bool) {
	eachHasOne := len(service.Spec.Ports) == 1 && len(imported) == 1
	for _, candidate := range imported {
		name := merge.PortName(imported, candidate)
		if candidate.Protocol == port.Protocol && (eachHasOne || port.Name == candidate.Name || port.Name == name) {
			return name, true
		}
	}
	return "", false
}

// lastMatch returns the import's port that served a port before it was renamed, or before the import got others.
func lastMatch(port corev1.ServicePort, last []Port) (string, bool) {
	for _, known := range last {
		if known.Protocol == port.Protocol && (known.Number == port.Port || known.Name == port.Name) {
			return known.From, true
		}
	}
	return "", false
}

// matchPorts keeps the last good match of a port that has none now.
func (s *Status) matchPorts(service *corev1.Service, imported []netv1alpha1.ServicePort, last []Port) {
	for _, port := range service.Spec.Ports {
		from, found := match(service, port, imported)
		if !found {
			from, found = lastMatch(port, last)
			outcome := "it gets no endpoints"
			// While nobody exports the service there is nothing to compare with, and the match is kept for its return.
			if found = found && (len(imported) == 0 || offers(imported, from, port.Protocol)); found {
				outcome = "it keeps the endpoints of " + describe(from, port.Protocol)
			}
			if len(imported) > 0 {
				s.report(netv1alpha1.ReasonPortNotFound, "%s (%d) matches no port of %s, which has %s; give it the name of one. Until then %s",
					describe(port.Name, port.Protocol), port.Port, s.Import, describeAll(imported), outcome)
			}
		}
		if found {
			s.Ports = append(s.Ports, Port{Name: port.Name, Protocol: port.Protocol, Number: port.Port, From: from})
		}
	}
}

func matchesAny(service *corev1.Service, imported []netv1alpha1.ServicePort) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		_, found := match(service, port, imported)
		return found
	})
}

func offers(imported []netv1alpha1.ServicePort, name string, protocol corev1.Protocol) bool {
	return slices.ContainsFunc(imported, func(port netv1alpha1.ServicePort) bool {
		return port.Protocol == protocol && merge.PortName(imported, port) == name
	})
}

func describe(name string, protocol corev1.Protocol) string {
	if name == "" {
		return fmt.Sprintf("the unnamed %s port", protocol)
	}
	return fmt.Sprintf("the %s port %s", protocol, name)
}

func describeAll(imported []netv1alpha1.ServicePort) string {
	var described []string
	for _, port := range imported {
		described = append(described, fmt.Sprintf("%s/%s", text.Quote(merge.PortName(imported, port)), port.Protocol))
	}
	return text.Few(described, 10)
}
