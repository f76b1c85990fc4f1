package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetnet/fleetnet/apis/networking/v1beta1"
)

// TrafficManagerProfile is a DNS name in Azure Traffic Manager, NAMESPACE-NAME.trafficmanager.net.
// TrafficManagerBackends give it endpoints. It lives on the hub.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fleet-networking,shortName=tmp
// +kubebuilder:printcolumn:name="DNS-Name",type=string,JSONPath=`.status.dnsName`
// +kubebuilder:printcolumn:name="Is-Programmed",type=string,JSONPath=`.status.conditions[?(@.type=='Programmed')].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) < 64",message="metadata.name must have at most 63 characters"
type TrafficManagerProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec v1beta1.TrafficManagerProfileSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={conditions: {{type: "Programmed", status: "Unknown", reason: "Pending", message: "waiting for the Deployment fleetnet-traffic-manager", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status v1beta1.TrafficManagerProfileStatus `json:"status,omitzero"`
}

// TrafficManagerProfileList is a list of TrafficManagerProfiles.
//
// +kubebuilder:object:root=true
type TrafficManagerProfileList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrafficManagerProfile `json:"items"`
}

// TrafficManagerBackend gives a TrafficManagerProfile one endpoint for each cluster that exports a service.
// It lives on the hub, in the namespace of the profile and the service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fleet-networking,shortName=tmb
// +kubebuilder:printcolumn:name="Profile",type=string,JSONPath=`.spec.profile.name`
// +kubebuilder:printcolumn:name="Backend",type=string,JSONPath=`.spec.backend.name`
// +kubebuilder:printcolumn:name="Is-Accepted",type=string,JSONPath=`.status.conditions[?(@.type=='Accepted')].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) < 64",message="metadata.name must have at most 63 characters"
type TrafficManagerBackend struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec v1beta1.TrafficManagerBackendSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={conditions: {{type: "Accepted", status: "Unknown", reason: "Pending", message: "waiting for the Deployment fleetnet-traffic-manager", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status v1beta1.TrafficManagerBackendStatus `json:"status,omitzero"`
}

// TrafficManagerBackendList is a list of TrafficManagerBackends.
//
// +kubebuilder:object:root=true
type TrafficManagerBackendList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrafficManagerBackend `json:"items"`
}
