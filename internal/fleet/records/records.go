// Package records holds what the hub and the members both know about the hub's records.
package records

import (
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/kube/store"
)

// annotationChangedAt is for measuring delay, and is never a reason to write.
const annotationChangedAt = "networking.fleet.azure.com/changed-at"

// ChangedAt returns when the exporter saw the change that a slice record carries.
func ChangedAt(record metav1.Object) (time.Time, bool) {
	at, err := time.Parse(time.RFC3339Nano, record.GetAnnotations()[annotationChangedAt])
	return at, err == nil
}

// SetChangedAt replaces a record's annotations with the time of its change.
func SetChangedAt(record metav1.Object, at time.Time) {
	record.SetAnnotations(map[string]string{annotationChangedAt: at.UTC().Format(time.RFC3339Nano)})
}

// Indexes by the "namespace/name" of the service that a record is about.
var (
	ExportsByService = store.Index[*netv1alpha1.InternalServiceExport]{Name: "service",
		Value: func(r *netv1alpha1.InternalServiceExport) string { return r.Spec.ServiceReference.Key().String() }}
	ImportsByService = store.Index[*netv1alpha1.InternalServiceImport]{Name: "service",
		Value: func(r *netv1alpha1.InternalServiceImport) string { return r.Spec.ServiceImportReference.Key().String() }}
	SliceExportsByService = store.Index[*netv1alpha1.EndpointSliceExport]{Name: "service",
		Value: func(r *netv1alpha1.EndpointSliceExport) string { return r.Spec.OwnerServiceReference.Key().String() }}
	SliceImportsByService = store.Index[*netv1alpha1.EndpointSliceImport]{Name: "service",
		Value: func(r *netv1alpha1.EndpointSliceImport) string { return r.Spec.OwnerServiceReference.Key().String() }}
)

// Reference returns a reference to a member's object.
func Reference(member, kind string, object types.NamespacedName) netv1alpha1.ObjectReference {
	return netv1alpha1.ObjectReference{
		ClusterID: member, Kind: kind, Namespace: object.Namespace, Name: object.Name, NamespacedName: object.String(),
	}
}

// SameSlice compares two slices. It runs for every endpoint on every hop, so it does without reflection.
func SameSlice(a, b *netv1alpha1.EndpointSliceSpec) bool {
	sameSource := a.EndpointSliceReference == b.EndpointSliceReference && a.OwnerServiceReference == b.OwnerServiceReference
	return sameSource && a.AddressType == b.AddressType && a.Nodes == b.Nodes &&
		slices.EqualFunc(a.Ports, b.Ports, func(a, b netv1alpha1.EndpointPort) bool {
			return a.Name == b.Name && a.Protocol == b.Protocol && a.Port == b.Port && a.ServicePort == b.ServicePort &&
				ptr.Equal(a.AppProtocol, b.AppProtocol)
		}) &&
		slices.EqualFunc(a.Endpoints, b.Endpoints, func(a, b netv1alpha1.Endpoint) bool {
			return slices.Equal(a.Addresses, b.Addresses) && SameConditions(a.Conditions, b.Conditions) &&
				a.Hostname == b.Hostname && a.NodeName == b.NodeName && a.Zone == b.Zone && a.ReadyPods == b.ReadyPods
		})
}

// SameConditions compares the conditions of two endpoints.
func SameConditions(a, b discoveryv1.EndpointConditions) bool {
	return ptr.Equal(a.Ready, b.Ready) && ptr.Equal(a.Serving, b.Serving) && ptr.Equal(a.Terminating, b.Terminating)
}

// usualConditions are what unset conditions mean. They are shared, so nothing may write through them.
var usualConditions = discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)}

// RecodeConditions turns an endpoint's conditions into those of its record, and
// back. It exchanges the two spellings of "healthy", so that the one that
// Kubernetes writes takes no room on the hub: it would be half of what the API
// server decodes and validates for each copy of the endpoint.
func RecodeConditions(conditions discoveryv1.EndpointConditions) discoveryv1.EndpointConditions {
	var unset discoveryv1.EndpointConditions
	switch {
	case conditions == unset:
		return usualConditions
	case SameConditions(conditions, usualConditions):
		return unset
	}
	return conditions
}

// Ready reports whether an endpoint takes traffic. Unset means that it does.
func Ready(conditions discoveryv1.EndpointConditions) bool {
	return ptr.Deref(conditions.Ready, true)
}
