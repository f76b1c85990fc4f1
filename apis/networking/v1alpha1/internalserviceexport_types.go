package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The schema's date-time and integer admit values that Go cannot decode, such
// as 80.00000000001, and one such record would stop the hub from listing
// anyone's. Any CEL rule that reads the value refuses it, so each has one.

// InternalServiceExport is a member's export of one service, in that member's
// hub namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fleet-networking,shortName=internalsvcexport
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.spec.serviceReference.namespacedName`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type InternalServiceExport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec InternalServiceExportSpec `json:"spec"`
	// +optional
	Status InternalServiceExportStatus `json:"status,omitzero"`
}

// InternalServiceExportSpec is written by the member.
type InternalServiceExportSpec struct {
	ServiceProperties `json:",inline"`

	// +required
	ServiceReference ServiceReference `json:"serviceReference"`
	// Standard is true if a standard ServiceExport stands behind the record.
	// +optional
	Standard bool `json:"standard,omitempty"`
	// +optional
	Policy ExportPolicy `json:"policy,omitzero"`
	// +optional
	Exposure Exposure `json:"exposure,omitzero"`
	// Endpoints is what the member publishes. Empty means pods.
	// +optional
	Endpoints EndpointKind `json:"endpoints,omitempty"`
	// Frontend is set while the record has the annotation networking.fleet.azure.com/frontend-requested.
	// +optional
	Frontend Frontend `json:"frontend,omitzero"`
}

// Frontend is how clients outside the cluster reach an exported Service. Traffic Manager sends them there.
type Frontend struct {
	// +optional
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	ServiceType corev1.ServiceType `json:"serviceType,omitempty"`
	// Address is the first of the Service's load balancer, once it has one.
	// +optional
	// +kubebuilder:validation:MaxLength=45
	Address string `json:"address,omitempty"`
	// ResourceGroup holds the public IP, if the Service names a group.
	// +optional
	// +kubebuilder:validation:MaxLength=90
	ResourceGroup string `json:"resourceGroup,omitempty"`
}

// ServiceReference names an exported Service.
type ServiceReference struct {
	ObjectReference `json:",inline"`

	// ExportedSince is set when a member publishes an export again: it is the
	// age that a hub gave it before. It orders the export only among others
	// that are published again at the same time.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self == self",message="must be an RFC 3339 time"
	ExportedSince *metav1.Time `json:"exportedSince,omitempty"`
}

// ExportPolicy says who gets an exporter's endpoints, and when.
type ExportPolicy struct {
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Priority int32 `json:"priority,omitempty"`
	// +optional
	Drained bool `json:"drained,omitempty"`
	// Weight is the export's share of Traffic Manager's answers, unless it is drained. Empty means 1.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Weight int32 `json:"weight,omitempty"`
	// Consumers are the members that may import. Empty means all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	Consumers []string `json:"consumers,omitempty"`
}

// InternalServiceExportStatus is written by the hub.
type InternalServiceExportStatus struct {
	// ExportedSince is the export's age by the hub's clock. The oldest export
	// wins conflicts.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self == self",message="must be an RFC 3339 time"
	ExportedSince *metav1.Time `json:"exportedSince,omitempty"`
	// Conditions are Ready and Conflict, and EndpointsAccepted, Degraded and Switching while they have something to report.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(c, c.lastTransitionTime == c.lastTransitionTime)",message="lastTransitionTime must be an RFC 3339 time"
	// +kubebuilder:validation:XValidation:rule="self.all(c, !has(c.observedGeneration) || c.observedGeneration >= 0)",message="observedGeneration must be a whole number"
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// InternalServiceExportList is a list of InternalServiceExports.
//
// +kubebuilder:object:root=true
type InternalServiceExportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []InternalServiceExport `json:"items"`
}
