package importslices

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
)

// routingLabels say how kube-proxy, DNS and load balancers use a slice. They are ours to remove, too.
var routingLabels = []string{
	discoveryv1.LabelServiceName, corev1.IsHeadlessService, mcsv1beta1.LabelServiceName,
	netv1alpha1.LabelDraining, netv1alpha1.LabelOnlyFor, netv1alpha1.LabelEndpoints,
}

// Updated returns the slice to write, or nil if existing is right. Others' labels and annotations stay.
func Updated(existing, wanted *discoveryv1.EndpointSlice) (_ *discoveryv1.EndpointSlice, endpointsChanged bool) {
	labels, annotations := map[string]string{}, map[string]string{}
	maps.Copy(labels, existing.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(routingLabels, key) })
	maps.Copy(labels, wanted.Labels)
	maps.Copy(annotations, existing.Annotations)
	maps.Copy(annotations, wanted.Annotations)

	endpointsChanged = !slices.EqualFunc(existing.Endpoints, wanted.Endpoints, sameEndpoint)
	sameMetadata := maps.Equal(labels, existing.Labels) && maps.Equal(annotations, existing.Annotations)
	owners := existing.OwnerReferences
	if len(wanted.OwnerReferences) > 0 {
		owners = wanted.OwnerReferences
	}
	sameMetadata = sameMetadata && equality.Semantic.DeepEqual(owners, existing.OwnerReferences)
	if !endpointsChanged && sameMetadata && equality.Semantic.DeepEqual(existing.Ports, wanted.Ports) {
		return nil, false
	}
	changed := *existing
	changed.Labels, changed.Annotations, changed.Ports, changed.Endpoints = labels, annotations, wanted.Ports, wanted.Endpoints
	changed.OwnerReferences = owners
	return &changed, endpointsChanged
}

// sameEndpoint does without reflection: it runs for every endpoint of a service on each change to any.
func sameEndpoint(a, b discoveryv1.Endpoint) bool {
	sameHints := a.Hints == nil && b.Hints == nil || a.Hints != nil && b.Hints != nil && slices.Equal(a.Hints.ForZones, b.Hints.ForZones)
	return sameHints && slices.Equal(a.Addresses, b.Addresses) && records.SameConditions(a.Conditions, b.Conditions) &&
		ptr.Equal(a.Hostname, b.Hostname) && ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.Zone, b.Zone)
}
