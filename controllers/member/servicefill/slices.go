package servicefill

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/importslices"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/rules/fill"
)

// ownPods stands among the exporters for the pods that a Service has without us. No member has the name.
const ownPods = "(own pods)"

// filled is a Service, and what is in force for it.
type filled struct {
	fill.Settings

	service *corev1.Service
	// last is what was in force when slices were written.
	last        fill.Settings
	slices, own []*discoveryv1.EndpointSlice
}

// plan returns the writes that bring the Service's slices up to date. It changes sources.
func (f filled) plan(sources importslices.Sources, now time.Time) importslices.Plan {
	target := importslices.Target{Service: f.service.Name}
	for _, slice := range f.slices {
		if holds := slice.Annotations[netv1alpha1.AnnotationImport]; f.Import != "" && cmp.Or(holds, f.Import) == f.Import {
			target.Slices = append(target.Slices, slice)
		} else {
			target.Superseded = append(target.Superseded, slice)
		}
	}
	return sources.Diff(target, f.wanted(sources, target.Slices, now))
}

// wanted has the endpoints that are to get calls. Any others are left out, since some gateways use an endpoint whatever its conditions.
func (f filled) wanted(sources importslices.Sources, existing []*discoveryv1.EndpointSlice, now time.Time) []*discoveryv1.EndpointSlice {
	// The derived Service lacks the pods of a stale exporter that this Service is confined to, and its writes may have failed.
	sources.PreferCopies(withImportPorts(existing, slices.Concat(f.last.Ports, f.Ports)), now)

	var wanted []*discoveryv1.EndpointSlice
	roles := f.roles(sources)
	for record, source := range sources.ByRecord {
		active, getsCalls := roles.Split(source)[netv1alpha1.TrafficActive]
		isListedAlready := source.Cluster == sources.Importer && f.hasOwnPods()
		if !getsCalls || isListedAlready || !slices.Contains(f.service.Spec.IPFamilies, corev1.IPFamily(source.AddressType)) {
			continue
		}
		// DNS lists a headless Service's pods whatever their ports.
		if slice := f.slice(record, active); len(slice.Ports) > 0 || f.isHeadless() {
			wanted = append(wanted, slice)
		}
	}
	return wanted
}

func (f filled) isHeadless() bool { return f.service.Spec.ClusterIP == corev1.ClusterIPNone }

// hasOwnPods reports whether the Service gets this cluster's pods without us: by its selector, or because it is the exported one.
func (f filled) hasOwnPods() bool {
	return len(f.service.Spec.Selector) > 0 || f.service.Name == f.Import
}

// roles applies traffic policy to the chosen exporters and the Service's own pods.
func (f filled) roles(sources importslices.Sources) importslices.Roles {
	service, isExportedOne := sources.Service, f.service.Name == f.Import
	service.Clusters = slices.DeleteFunc(slices.Clone(service.Clusters), func(c netv1alpha1.ClusterStatus) bool {
		givesNoPods := c.Cluster == sources.Importer && f.hasOwnPods() && !isExportedOne
		return !f.Takes(c.Cluster) || givesNoPods
	})
	if isExportedOne && hubrecovery.IndexOfCluster(service, sources.Importer) >= 0 {
		return importslices.NewRoles(service, sources.Importer, sources.ByRecord)
	}

	// Pods that are not exported have no priority. They come first only by affinity, and otherwise keep no standby out.
	// Either way a stale or drained cluster gives way to them.
	own := netv1alpha1.ClusterStatus{Cluster: ownPods, Priority: math.MaxInt32}
	if service.Affinity == netv1alpha1.AffinityLocal {
		own.Priority = -1
	}
	service.Clusters = append(service.Clusters, own)
	all := map[string]importslices.Source{}
	maps.Copy(all, sources.ByRecord)
	for _, slice := range withImportPorts(f.own, f.Ports) {
		all[ownPods+slice.Name] = importslices.Source{
			Cluster: ownPods, AddressType: slice.AddressType, Ports: slice.Ports, Endpoints: slice.Endpoints,
		}
	}
	return importslices.NewRoles(service, sources.Importer, all)
}

// withImportPorts returns copies of a Service's slices in which the ports have the import's names.
func withImportPorts(ofService []*discoveryv1.EndpointSlice, matches []fill.Port) (renamed []*discoveryv1.EndpointSlice) {
	for _, original := range ofService {
		slice := *original
		slice.Ports = nil
		for _, port := range original.Ports {
			if n := slices.IndexFunc(matches, func(m fill.Port) bool { return m.Name == ptr.Deref(port.Name, "") }); n >= 0 {
				port.Name = &matches[n].From
				slice.Ports = append(slice.Ports, port)
			}
		}
		renamed = append(renamed, &slice)
	}
	return renamed
}

func (f filled) slice(record string, source importslices.Source) *discoveryv1.EndpointSlice {
	name := names.FillSlice(client.ObjectKeyFromObject(f.service), source.Cluster, record, string(source.AddressType))
	slice := emptySlice(f.service, name, source.AddressType)
	slice.Labels[netv1alpha1.LabelSourceCluster] = source.Cluster
	slice.Annotations[netv1alpha1.LabelSourceCluster] = source.Cluster
	slice.Annotations[netv1alpha1.AnnotationImport], slice.Annotations[imports.AnnotationRecord] = f.Import, record
	source.Describe(&slice.ObjectMeta)
	slice.Ports, slice.Endpoints = f.ports(source.Ports), f.endpoints(source.Endpoints)
	return slice
}

// emptySlice lacks the standard's service-name label, for which Istio would skip it and Envoy Gateway miss its changes.
func emptySlice(service *corev1.Service, name string, addressType discoveryv1.AddressType) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{AddressType: addressType, ObjectMeta: metav1.ObjectMeta{
		Namespace: service.Namespace, Name: name,
		Labels: map[string]string{
			discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: netv1alpha1.EndpointSliceManager,
			netv1alpha1.LabelFilledService: service.Name,
		},
		Annotations:     map[string]string{netv1alpha1.LabelFilledService: service.Name},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}},
	}}
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		slice.Labels[corev1.IsHeadlessService] = ""
	}
	return slice
}

// ports has the Service's names and the pods' numbers. It has no other port: ingress-nginx would use that for an unnamed one.
func (f filled) ports(served []discoveryv1.EndpointPort) (ports []discoveryv1.EndpointPort) {
	for _, own := range f.service.Spec.Ports {
		match := slices.IndexFunc(f.Ports, func(m fill.Port) bool { return m.Name == own.Name })
		n := slices.IndexFunc(served, func(p discoveryv1.EndpointPort) bool {
			return match >= 0 && ptr.Deref(p.Name, "") == f.Ports[match].From
		})
		if n >= 0 {
			ports = append(ports, discoveryv1.EndpointPort{
				Name: new(own.Name), Protocol: new(own.Protocol), AppProtocol: cmp.Or(own.AppProtocol, served[n].AppProtocol), Port: served[n].Port,
			})
		}
	}
	slices.SortFunc(ports, func(a, b discoveryv1.EndpointPort) int { return cmp.Compare(*a.Name, *b.Name) })
	return ports
}

func (f filled) endpoints(exported []discoveryv1.Endpoint) []discoveryv1.Endpoint {
	mode := cmp.Or(f.service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints], f.service.Annotations[corev1.AnnotationTopologyMode])
	prefersZone := f.service.Spec.TrafficDistribution != nil || strings.EqualFold(mode, "auto")

	endpoints := make([]discoveryv1.Endpoint, len(exported))
	for n, endpoint := range exported {
		// kube-proxy reads only the first address, and gateways disagree on what an unset condition means.
		endpoint.Addresses = endpoint.Addresses[:min(len(endpoint.Addresses), 1)]
		ready := records.Ready(endpoint.Conditions)
		endpoint.Conditions = discoveryv1.EndpointConditions{
			Ready: &ready, Serving: cmp.Or(endpoint.Conditions.Serving, &ready), Terminating: cmp.Or(endpoint.Conditions.Terminating, new(false)),
		}
		if endpoint.Hints = nil; prefersZone && endpoint.Zone != nil {
			endpoint.Hints = &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: *endpoint.Zone}}}
		}
		// A StatefulSet's pod has its DNS name under this Service, and another cluster's pod must never answer to it.
		if len(f.service.Spec.Selector) > 0 {
			endpoint.Hostname = nil
		}
		endpoints[n] = endpoint
	}
	return endpoints
}
