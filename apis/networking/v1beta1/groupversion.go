// Package v1beta1 holds the stored version of ServiceExport and of the Traffic Manager kinds.
//
// +kubebuilder:object:generate=true
// +groupName=networking.fleet.azure.com
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies the kinds of this package.
var GroupVersion = schema.GroupVersion{Group: "networking.fleet.azure.com", Version: "v1beta1"}

// AddToScheme registers the kinds of this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ServiceExport{}, &ServiceExportList{},
		&TrafficManagerProfile{}, &TrafficManagerProfileList{},
		&TrafficManagerBackend{}, &TrafficManagerBackendList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
