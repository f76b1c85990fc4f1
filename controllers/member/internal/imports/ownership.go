package imports

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
)

const (
	// AnnotationRecord names the EndpointSliceImport that a local slice was made from.
	AnnotationRecord = "networking.fleet.azure.com/endpoint-slice-import"
	// AnnotationDerivedService is on a standard ServiceImport. The standard lacks it, but gateways read it.
	AnnotationDerivedService = "multicluster.kubernetes.io/derived-service"
)

var roles = []netv1alpha1.Traffic{
	netv1alpha1.TrafficActive, netv1alpha1.TrafficDistant, netv1alpha1.TrafficStandby, netv1alpha1.TrafficDrained,
}

// Mark labels an object as made for an import. It annotates it too, so that the
// object is still known to be ours, and can be put right, if its labels are edited.
func Mark(object *metav1.ObjectMeta, service string) {
	metav1.SetMetaDataLabel(object, netv1alpha1.LabelImport, service)
	metav1.SetMetaDataAnnotation(object, netv1alpha1.LabelImport, service)
}

// Of returns the import that an object was made for, or false for a user's
// object. Our mark alone does not tell, since users copy objects and their labels.
func Of(object metav1.Object) (types.NamespacedName, bool) {
	name := cmp.Or(object.GetAnnotations()[netv1alpha1.LabelImport], object.GetLabels()[netv1alpha1.LabelImport])
	key := types.NamespacedName{Namespace: object.GetNamespace(), Name: name}
	switch object := object.(type) {
	case *corev1.Service:
		return key, name != "" && object.Name == Target(key).Name
	case *discoveryv1.EndpointSlice:
		return key, name != "" && (IsManagedByUs(object) || hasOurName(object, key))
	case *mcsv1beta1.ServiceImport, *mcsv1alpha1.ServiceImport:
		key.Name = object.GetName()
		derived := object.GetAnnotations()[AnnotationDerivedService]
		isOtherNamespaces := strings.HasPrefix(derived, names.DerivedPrefix)
		return key, derived == Target(key).Name || name == key.Name && !isOtherNamespaces
	}
	return key, false
}

// IsOurs reports whether an object was made for an import.
func IsOurs(object metav1.Object) bool {
	_, ours := Of(object)
	return ours
}

// IsManagedByUs reports whether a slice has our managed-by label.
func IsManagedByUs(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == netv1alpha1.EndpointSliceManager
}

// hasOurName tells a slice of ours whose managed-by label was edited from someone's copy of it.
func hasOurName(slice *discoveryv1.EndpointSlice, service types.NamespacedName) bool {
	// A copy in another namespace may have the very name, but not that namespace's derived Service.
	serviceName := slice.Labels[discoveryv1.LabelServiceName]
	isForThisNamespace := serviceName == Target(service).Name || serviceName == names.HiddenService(service)
	if slice.Labels[discoveryv1.LabelManagedBy] != "" && !isForThisNamespace {
		return false
	}
	record := slice.Annotations[AnnotationRecord]
	return slices.ContainsFunc(roles, func(role netv1alpha1.Traffic) bool {
		return slice.Name == names.ImportedSlice(service.Name, SourceOf(slice), record, string(slice.AddressType), role)
	})
}

// UnmarkedSliceOf returns the derived Service that a slice of ours still serves after losing the name of its import.
func UnmarkedSliceOf(slice *discoveryv1.EndpointSlice) (types.NamespacedName, bool) {
	derived := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	_, fillsUsersService := FilledBy(slice)
	return derived, !IsOurs(slice) && IsManagedByUs(slice) && !fillsUsersService
}

// SourceOf returns the exporter of an imported slice. Like the import's name, it is an annotation as well as a label.
func SourceOf(slice *discoveryv1.EndpointSlice) string {
	return cmp.Or(slice.Annotations[netv1alpha1.LabelSourceCluster], slice.Labels[netv1alpha1.LabelSourceCluster])
}
