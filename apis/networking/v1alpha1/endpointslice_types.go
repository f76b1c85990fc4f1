package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EndpointSliceSpec carries one EndpointSlice between clusters.
type EndpointSliceSpec struct {
	// +optional
	// +kubebuilder:default=IPv4
	// +kubebuilder:validation:Enum=IPv4;IPv6
	AddressType discoveryv1.AddressType `json:"addressType,omitempty"`
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Ports []EndpointPort `json:"ports,omitempty"`
	// Nodes is true if the endpoints are nodes, and the ports are node ports.
	// +optional
	Nodes bool `json:"nodes,omitempty"`
	// +required
	EndpointSliceReference ObjectReference `json:"endpointSliceReference"`
	// +required
	OwnerServiceReference OwnerServiceReference `json:"ownerServiceReference"`
}

// Endpoint is one backend of a service.
type Endpoint struct {
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=45
	Addresses []string `json:"addresses"`
	// Conditions are the endpoint's, with its two spellings of "healthy" exchanged
	// to save room: none stands for ready, serving and not terminating, and those
	// three stand for an endpoint that has none.
	// +optional
	Conditions discoveryv1.EndpointConditions `json:"conditions,omitzero"`
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Hostname string `json:"hostname,omitempty"`
	// NodeName goes back only to the exporter itself: elsewhere it could
	// name a different node.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName,omitempty"`
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Zone string `json:"zone,omitempty"`
	// ReadyPods counts the ready pods behind a node. Empty means 1 for an endpoint that is ready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	ReadyPods int32 `json:"readyPods,omitempty"`
}

// EndpointPort is the port on which backends serve the service port of the same name.
type EndpointPort struct {
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`
	// +optional
	// +kubebuilder:default=TCP
	// +kubebuilder:validation:Enum=TCP;UDP;SCTP
	Protocol corev1.Protocol `json:"protocol,omitempty"`
	// AppProtocol is accepted and never set: importers take the merged service's.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	AppProtocol *string `json:"appProtocol,omitempty"`
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Port int32 `json:"port"`
	// ServicePort is the number of the exporter's service port of this name.
	// The hub sets it, so that an importer sends a port's traffic only to the
	// clusters that have that port.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	ServicePort int32 `json:"servicePort,omitempty"`
}

// EndpointSliceExport is a slice of an exported Service, in the exporter's hub namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fleet-networking
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.spec.ownerServiceReference.namespacedName`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.endpointSliceReference.clusterId`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type EndpointSliceExport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec EndpointSliceSpec `json:"spec"`
}

// EndpointSliceExportList is a list of EndpointSliceExports.
//
// +kubebuilder:object:root=true
type EndpointSliceExportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EndpointSliceExport `json:"items"`
}

// EndpointSliceImport is a slice that the hub has checked, in an importer's hub namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fleet-networking
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.spec.ownerServiceReference.namespacedName`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.endpointSliceReference.clusterId`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type EndpointSliceImport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec EndpointSliceSpec `json:"spec"`
}

// EndpointSliceImportList is a list of EndpointSliceImports.
//
// +kubebuilder:object:root=true
type EndpointSliceImportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EndpointSliceImport `json:"items"`
}
