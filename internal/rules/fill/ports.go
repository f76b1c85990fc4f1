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
	// From and FromNumber are the name and the number of the port in the derived Service.
	From       string `json:"from,omitempty"`
	FromNumber int32  `json:"fromPort,omitempty"`
}

// match returns the index of the import's port for one of a Service's, or -1.
func match(service *corev1.Service, port corev1.ServicePort, imported []netv1alpha1.ServicePort) int {
	eachHasOne := len(service.Spec.Ports) == 1 && len(imported) == 1
	return slices.IndexFunc(imported, func(candidate netv1alpha1.ServicePort) bool {
		hasItsName := port.Name == candidate.Name || port.Name == merge.PortName(imported, candidate)
		return candidate.Protocol == port.Protocol && (eachHasOne || hasItsName)
	})
}

// in returns the index of the import's port that served this one. Its exporter may have renamed or renumbered it since.
func (p Port) in(imported []netv1alpha1.ServicePort) int {
	byName := slices.IndexFunc(imported, func(candidate netv1alpha1.ServicePort) bool {
		return candidate.Protocol == p.Protocol && merge.PortName(imported, candidate) == p.From
	})
	if byName >= 0 {
		return byName
	}
	return slices.IndexFunc(imported, func(candidate netv1alpha1.ServicePort) bool {
		return candidate.Protocol == p.Protocol && candidate.Port == p.FromNumber
	})
}

// matchPorts keeps the last good match of a port that has none now.
func (s *Status) matchPorts(service *corev1.Service, imported []netv1alpha1.ServicePort, last []Port) {
	for _, port := range service.Spec.Ports {
		matched := Port{Name: port.Name, Protocol: port.Protocol, Number: port.Port}
		before := slices.IndexFunc(last, func(known Port) bool {
			return known.Protocol == port.Protocol && (known.Number == port.Port || known.Name == port.Name)
		})
		if len(imported) == 0 {
			// While nobody exports the service there is nothing to compare with, and the match is kept for its return.
			if before >= 0 {
				matched.From, matched.FromNumber = last[before].From, last[before].FromNumber
				s.Ports = append(s.Ports, matched)
			}
			continue
		}

		n, outcome := match(service, port, imported), "it gets no endpoints"
		isUnmatched := n < 0
		if isUnmatched && before >= 0 {
			n = last[before].in(imported)
		}
		if n >= 0 {
			matched.From, matched.FromNumber = merge.PortName(imported, imported[n]), imported[n].Port
			s.Ports, outcome = append(s.Ports, matched), "it keeps the endpoints of "+describe(matched.From, port.Protocol)
		}
		if isUnmatched {
			s.report(netv1alpha1.ReasonPortNotFound, "%s (%d) matches no port of %s, which has %s; give it the name of one. Until then %s",
				describe(port.Name, port.Protocol), port.Port, s.Import, describeAll(imported), outcome)
		}
	}
}

func matchesAny(service *corev1.Service, imported []netv1alpha1.ServicePort) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return match(service, port, imported) >= 0 })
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
