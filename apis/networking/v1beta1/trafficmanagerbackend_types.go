package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TrafficManagerBackend gives a TrafficManagerProfile one endpoint for each cluster that exports a service.
// It lives on the hub, in the namespace of the profile and the service.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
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
	Spec TrafficManagerBackendSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={conditions: {{type: "Accepted", status: "Unknown", reason: "Pending", message: "waiting for the Deployment fleetnet-traffic-manager", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status TrafficManagerBackendStatus `json:"status,omitzero"`
}

// TrafficManagerBackendSpec joins a service to a profile.
type TrafficManagerBackendSpec struct {
	// Profile names a TrafficManagerProfile.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec.profile is immutable"
	Profile LocalReference `json:"profile"`
	// Backend names an exported service.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec.backend is immutable"
	Backend LocalReference `json:"backend"`
	// Weight is shared among the endpoints by their exports' weights, and each share is rounded up.
	// So at 1 all endpoints are equal. 0 removes them.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Weight *int64 `json:"weight,omitempty"`
}

// LocalReference names something in the same namespace.
type LocalReference struct {
	// +required
	Name string `json:"name"`
}

// TrafficManagerBackendStatus says what Azure has.
type TrafficManagerBackendStatus struct {
	// Endpoints are sorted by cluster.
	// +optional
	// +listType=atomic
	Endpoints []TrafficManagerEndpoint `json:"endpoints,omitempty"`
	// Conditions are Accepted, and Degraded while it reports a fault.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// TrafficManagerEndpoint is one cluster's endpoint in Azure.
type TrafficManagerEndpoint struct {
	// Name is in lower case.
	// +required
	Name string `json:"name"`
	// +optional
	ResourceID string `json:"resourceID,omitempty"`
	// Target is the DNS name of the cluster's public IP.
	// +optional
	Target string `json:"target,omitempty"`
	// +optional
	Weight int64 `json:"weight,omitempty"`
	// +optional
	From EndpointSource `json:"from,omitzero"`
	// Disabled endpoints are in no DNS answer.
	// +optional
	Disabled bool `json:"disabled,omitempty"`
	// Reason is set while the member is not in ordinary service.
	// +optional
	Reason EndpointReason `json:"reason,omitempty"`
	// MonitorStatus is the outcome of Azure's probes, such as Online, Degraded or CheckingEndpoint.
	// Azure does not probe a disabled endpoint, which keeps its last outcome.
	// +optional
	MonitorStatus string `json:"monitorStatus,omitempty"`
}

// EndpointSource is the export behind an endpoint.
type EndpointSource struct {
	// +required
	Cluster string `json:"cluster"`
	// Weight is the export's, if the hub knows it.
	// +optional
	Weight int64 `json:"weight,omitempty"`
}

// EndpointReason says why an endpoint is, or may be, out of the ordinary.
type EndpointReason string

// The reasons, of which an endpoint shows the first that holds.
const (
	// EndpointMemberUnknown means that this hub has never known the cluster. The endpoint is kept.
	EndpointMemberUnknown EndpointReason = "MemberUnknown"
	// EndpointMemberDrained means that the member is drained. The endpoint is disabled unless no other can serve.
	EndpointMemberDrained EndpointReason = "MemberDrained"
	// EndpointMemberStale means that the hub no longer hears from the member. The endpoint is disabled unless no other can serve.
	EndpointMemberStale EndpointReason = "MemberStale"
	// EndpointUnconfirmed means that the hub cannot tell whether the endpoint is still right. It is kept.
	EndpointUnconfirmed EndpointReason = "Unconfirmed"
)

// ConditionAccepted says whether Azure has an endpoint for each of a backend's exports.
const ConditionAccepted = "Accepted"

// ReasonAccepted is the reason of a true Accepted condition.
const ReasonAccepted = "Accepted"

// Reasons of a backend's Degraded condition.
const (
	// ReasonProbeFailing means that an enabled endpoint fails Azure's probes.
	ReasonProbeFailing = "ProbeFailing"
	// ReasonNoOtherEndpoint means that a drained or stale member stays enabled, because no other endpoint can serve.
	ReasonNoOtherEndpoint = "NoOtherEndpoint"
)

// FinalizerBackend is on a TrafficManagerBackend that may have endpoints in Azure.
const FinalizerBackend = "networking.fleet.azure.com/traffic-manager-backend-cleanup"

// TrafficManagerBackendList is a list of TrafficManagerBackends.
//
// +kubebuilder:object:root=true
type TrafficManagerBackendList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrafficManagerBackend `json:"items"`
}
