package imports

import (
	"cmp"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

// FilledBy returns the user's Service that a slice of ours fills, or false for any other slice.
// As with [Of], the slice stays ours when its labels are edited, and someone's copy of it is not.
func FilledBy(slice *discoveryv1.EndpointSlice) (types.NamespacedName, bool) {
	const mark = netv1alpha1.LabelFilledService
	service := types.NamespacedName{Namespace: slice.Namespace, Name: cmp.Or(slice.Annotations[mark], slice.Labels[mark])}
	if IsManagedByUs(slice) {
		service.Name = cmp.Or(service.Name, slice.Labels[discoveryv1.LabelServiceName])
		isUnmarked := !IsOurs(slice) && names.IsFillSlice(slice.Name, service.Name)
		return service, slice.Annotations[mark] != "" || slice.Labels[mark] != "" || isUnmarked
	}
	if service.Name == "" {
		return service, false
	}
	ourName := names.FillSlice(service, SourceOf(slice), slice.Annotations[AnnotationRecord], string(slice.AddressType))
	return service, slice.Name == ourName || slice.Name == names.FillStatus(service)
}

// FillStatusKey returns the slice that holds the status of a user's Service.
func FillStatusKey(service types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: names.FillStatus(service)}
}

// IsFillStatus reports whether a slice is the one that [FillStatusKey] names.
func IsFillStatus(slice *discoveryv1.EndpointSlice) bool {
	service, ours := FilledBy(slice)
	return ours && slice.Name == names.FillStatus(service)
}

// HasImportedEndpoints reports whether a slice is ours, for a derived Service or a user's. Such a slice is never exported.
func HasImportedEndpoints(slice *discoveryv1.EndpointSlice) bool {
	_, fills := FilledBy(slice)
	return fills || IsManagedByUs(slice) || IsOurs(slice)
}
