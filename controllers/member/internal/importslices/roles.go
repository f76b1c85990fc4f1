package importslices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
	"github.com/fleetnet/fleetnet/internal/rules/traffic"
)

// portKey is one port over one IP family. Traffic policy is decided for each, or
// a preferred cluster that lacks one would hide the pods that have it.
type portKey struct {
	family corev1.IPFamily
	port   string
}

// Roles gives each exporter its traffic role on each port.
type Roles struct {
	service  netv1alpha1.MergedService
	importer string
	ready    map[portKey]map[string]int
	roles    map[portKey]map[string]netv1alpha1.Traffic
}

// NewRoles counts the sources' ready pods.
func NewRoles(service netv1alpha1.MergedService, importer string, sources map[string]Source) Roles {
	p := Roles{service, importer, map[portKey]map[string]int{}, map[portKey]map[string]netv1alpha1.Traffic{}}
	type share struct {
		portKey
		cluster string
		nodes   bool
	}
	shares := map[share]int{}
	for _, s := range sources {
		pods := s.readyPods()
		for _, served := range p.servedBy(s) {
			if p.ready[served] == nil {
				p.ready[served] = map[string]int{}
			}
			// An exporter that switches between pods and nodes has the same pods in both.
			kind := share{served, s.Cluster, s.nodes}
			shares[kind] += pods
			p.ready[served][s.Cluster] = max(p.ready[served][s.Cluster], shares[kind])
		}
	}
	return p
}

func hasReady(endpoints []discoveryv1.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e discoveryv1.Endpoint) bool { return records.Ready(e.Conditions) })
}

// servedBy returns a key for each of a slice's ports, or none if it can answer no call.
// DNS lists a headless service's pods whatever their ports, so that has a single key.
func (p Roles) servedBy(s Source) (served []portKey) {
	if p.service.Type == netv1alpha1.Headless {
		return []portKey{{}}
	}
	if family := corev1.IPFamily(s.AddressType); slices.Contains(p.service.IPFamilies, family) {
		for _, port := range s.Ports {
			served = append(served, portKey{family, portName(port)})
		}
	}
	return served
}

// Split returns a slice's ports by their role, which nearly always is one for
// all. A port that is withdrawn is left out.
func (p Roles) Split(s Source) map[netv1alpha1.Traffic]Source {
	parts, served := map[netv1alpha1.Traffic]Source{}, p.servedBy(s)
	if len(served) == 0 || p.service.Type == netv1alpha1.Headless {
		if role, ok := p.role(p.first(), s.Cluster); ok {
			parts[role] = s
		}
		return parts
	}
	for i, port := range s.Ports {
		if role, ok := p.role(served[i], s.Cluster); ok {
			part := s
			part.Ports = append(parts[role].Ports, port)
			parts[role] = part
		}
	}
	return parts
}

// first is the key whose roles go for slices that have none of their own.
func (p Roles) first() portKey {
	if p.service.Type == netv1alpha1.Headless || len(p.service.Ports) == 0 || len(p.service.IPFamilies) == 0 {
		return portKey{}
	}
	return portKey{p.service.IPFamilies[0], merge.PortName(p.service.Ports, p.service.Ports[0])}
}

func (p Roles) role(key portKey, cluster string) (netv1alpha1.Traffic, bool) {
	if p.roles[key] == nil {
		p.roles[key] = traffic.Assign(p.service, p.importer, p.ready[key])
	}
	role, ok := p.roles[key][cluster]
	return role, ok
}
