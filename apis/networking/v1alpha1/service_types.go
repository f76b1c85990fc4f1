package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ServiceImportType says whether a service has an address of its own.
// +kubebuilder:validation:Enum=ClusterSetIP;Headless
type ServiceImportType string

// The types of service.
const (
	ClusterSetIP ServiceImportType = "ClusterSetIP"
	Headless     ServiceImportType = "Headless"
)

// ServicePort is a port on which a service is called.
type ServicePort struct {
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`
	// +optional
	// +kubebuilder:default=TCP
	// +kubebuilder:validation:Enum=TCP;UDP;SCTP
	Protocol corev1.Protocol `json:"protocol,omitempty"`
	// +optional
	// +kubebuilder:validation:MaxLength=317
	AppProtocol *string `json:"appProtocol,omitempty"`
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Port int32 `json:"port"`

	// The rule below says "in" because Kubernetes 1.29 prices "==" as for a string of any length, and refuses the CRD.

	// TargetPort is accepted and never set: it may differ between clusters,
	// and each EndpointSlice has its own.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:XValidation:rule="type(self) in [string] || (self >= 0 && self <= 65535)",message="must be a port name or number"
	TargetPort intstr.IntOrString `json:"targetPort,omitzero"`
}

// ServiceProperties are what the exporters of a service should agree on.
type ServiceProperties struct {
	// +optional
	Type ServiceImportType `json:"type,omitempty"`
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Ports []ServicePort `json:"ports,omitempty"`
	// +optional
	// +kubebuilder:validation:Enum=ClientIP;None
	SessionAffinity corev1.ServiceAffinity `json:"sessionAffinity,omitempty"`
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.clientIP) || !has(self.clientIP.timeoutSeconds) || (self.clientIP.timeoutSeconds >= 1 && self.clientIP.timeoutSeconds <= 86400)",message="timeoutSeconds must be 1 to 86400"
	SessionAffinityConfig *corev1.SessionAffinityConfig `json:"sessionAffinityConfig,omitempty"`
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:items:Enum=IPv4;IPv6
	IPFamilies []corev1.IPFamily `json:"ipFamilies,omitempty"`
	// +optional
	// +kubebuilder:validation:Enum=Cluster;Local
	InternalTrafficPolicy corev1.ServiceInternalTrafficPolicy `json:"internalTrafficPolicy,omitempty"`
	// +optional
	// +kubebuilder:validation:MaxLength=63
	TrafficDistribution string `json:"trafficDistribution,omitempty"`
	// Affinity says which clusters an importer prefers. Empty means none.
	// +optional
	Affinity Affinity `json:"affinity,omitempty"`
	// MinReady is the fewest ready pods that an importer's calls should share. Empty means 1.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	MinReady int32 `json:"minReady,omitempty"`
	// +optional
	ExportedLabels map[string]string `json:"exportedLabels,omitempty"`
	// +optional
	ExportedAnnotations map[string]string `json:"exportedAnnotations,omitempty"`
}

// Affinity says which clusters an importer prefers within one priority.
// +kubebuilder:validation:Enum=Local;Remote
type Affinity string

// The affinities.
const (
	// AffinityLocal prefers the importer's own cluster, then its region.
	AffinityLocal Affinity = "Local"
	// AffinityRemote prefers any cluster but the importer's own.
	AffinityRemote Affinity = "Remote"
)

// MergedService is a service as one importer sees it. It is empty while no
// cluster exports the service to that importer.
type MergedService struct {
	ServiceProperties `json:",inline"`

	// Standard is true if a cluster exports the service through the standard
	// Multi-Cluster Services API.
	// +optional
	Standard bool `json:"standard,omitempty"`
	// Clusters are the exporters, by name.
	// +optional
	// +listType=map
	// +listMapKey=cluster
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// OwnPodRanges are the CIDRs, with commas, that the hub has for the importer's
	// pods. The importer uses no other cluster's address that lies in them.
	// +optional
	OwnPodRanges string `json:"ownPodRanges,omitempty"`
}

// ClusterStatus describes one exporter of a service.
type ClusterStatus struct {
	// Cluster is the exporter's member name.
	// +required
	Cluster string `json:"cluster"`
	// Priority orders exporters: the lowest with ready endpoints gets the traffic.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	Priority int32 `json:"priority,omitempty"`
	// Drained is true while the exporter's weight is 0.
	// +optional
	Drained bool `json:"drained,omitempty"`
	// Draining is true while the exporter's whole cluster is drained. It then gets
	// calls only if no other live exporter has a ready pod. Its priority is given
	// as 1000, so that importers that do not know this field avoid it too.
	// +optional
	Draining bool `json:"draining,omitempty"`
	// UndrainedPriority is the exporter's own priority, while it is draining.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	UndrainedPriority int32 `json:"undrainedPriority,omitempty"`
	// SameRegion is true if the exporter is known to be in the importer's region.
	// +optional
	SameRegion bool `json:"sameRegion,omitempty"`
	// Stale is true while the hub does not hear from the exporter.
	// +optional
	Stale bool `json:"stale,omitempty"`
	// Exposure is how the exporter limits access to its own Service.
	// +optional
	Exposure Exposure `json:"exposure,omitzero"`
	// Endpoints is what the exporter publishes. Empty means pods.
	// +optional
	Endpoints EndpointKind `json:"endpoints,omitempty"`
	// PodRanges is set for the importer itself, which applies it to its own
	// endpoints: the CIDRs, with commas, that the hub allows them to lie in.
	// +optional
	PodRanges string `json:"podRanges,omitempty"`
}

// Exposure is how an exported Service limits access to its load balancer. A
// MultiClusterService does not inherit those limits, but warns if it lacks them.
type Exposure struct {
	// Internal is true if the Service's load balancer has a private address.
	// +optional
	Internal bool `json:"internal,omitempty"`
	// SourceRestricted is true if it admits only some source ranges or service tags.
	// +optional
	SourceRestricted bool `json:"sourceRestricted,omitempty"`
}
