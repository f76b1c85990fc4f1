package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TrafficManagerProfile is a DNS name in Azure Traffic Manager, NAMESPACE-NAME.trafficmanager.net.
// TrafficManagerBackends give it endpoints. It lives on the hub.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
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
	// +kubebuilder:validation:XValidation:rule="!has(self.monitorConfig) || !has(self.monitorConfig.timeoutInSeconds) || self.monitorConfig.timeoutInSeconds < self.monitorConfig.intervalInSeconds",message="timeoutInSeconds must be between 5 and 9 when intervalInSeconds is 10"
	Spec TrafficManagerProfileSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={conditions: {{type: "Programmed", status: "Unknown", reason: "Pending", message: "waiting for the Deployment fleetnet-traffic-manager", lastTransitionTime: "1970-01-01T00:00:00Z"}}}
	Status TrafficManagerProfileStatus `json:"status,omitzero"`
}

// TrafficManagerProfileSpec says where the profile lies, and how it probes its endpoints.
type TrafficManagerProfileSpec struct {
	// ResourceGroup holds the profile, in the subscription of the hub's cloud config.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=90
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="resourceGroup is immutable"
	ResourceGroup string `json:"resourceGroup"`
	// MonitorConfig is the health probe. Without it, each of its fields has its default.
	// +optional
	MonitorConfig *MonitorConfig `json:"monitorConfig,omitempty"`
}

// MonitorProtocol is the protocol of a health probe.
//
// +kubebuilder:validation:Enum=HTTP;HTTPS;TCP
type MonitorProtocol string

// The protocols. An HTTP or HTTPS probe passes on status 200, and a TCP probe when it connects.
const (
	MonitorProtocolHTTP  MonitorProtocol = "HTTP"
	MonitorProtocolHTTPS MonitorProtocol = "HTTPS"
	MonitorProtocolTCP   MonitorProtocol = "TCP"
)

// MonitorConfig is the health probe that Azure sends to each endpoint's public IP.
type MonitorConfig struct {
	// +optional
	// +kubebuilder:default=HTTP
	Protocol *MonitorProtocol `json:"protocol,omitempty"`
	// Port is a port of the exported Services.
	// +optional
	// +kubebuilder:default=80
	// +kubebuilder:validation:XValidation:rule="self == self",message="must be a whole number"
	Port *int64 `json:"port,omitempty"`
	// Path is what an HTTP or HTTPS probe asks for.
	// +optional
	// +kubebuilder:default="/"
	Path *string `json:"path,omitempty"`
	// CustomHeaders, such as Host, are sent with an HTTP or HTTPS probe.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	CustomHeaders []MonitorHeader `json:"customHeaders,omitempty"`
	// +optional
	// +kubebuilder:default=30
	// +kubebuilder:validation:Enum=10;30
	IntervalInSeconds *int64 `json:"intervalInSeconds,omitempty"`
	// TimeoutInSeconds must be less than the interval. The default is 10, or 9 at an interval of 10.
	// +optional
	// +kubebuilder:validation:Minimum=5
	// +kubebuilder:validation:Maximum=10
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	TimeoutInSeconds *int64 `json:"timeoutInSeconds,omitempty"`
	// ToleratedNumberOfFailures is how many probes in a row may fail before the next failure takes an endpoint out.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="must be a whole number"
	ToleratedNumberOfFailures *int64 `json:"toleratedNumberOfFailures,omitempty"`
}

// MonitorHeader is a header of a probe.
type MonitorHeader struct {
	// +required
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// +required
	// +kubebuilder:validation:MinLength=1
	Value string `json:"value"`
}

// TrafficManagerProfileStatus says what Azure has.
type TrafficManagerProfileStatus struct {
	// DNSName is the name that clients resolve.
	// +optional
	DNSName string `json:"dnsName,omitempty"`
	// ResourceID is the profile's ID in Azure.
	// +optional
	ResourceID string `json:"resourceID,omitempty"`
	// Conditions has Programmed.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ConditionProgrammed says whether Azure has a profile as its spec describes it.
const ConditionProgrammed = "Programmed"

// Reasons of the Programmed condition. Accepted shares the last two.
const (
	ReasonProgrammed = "Programmed"
	// ReasonDNSNameNotAvailable means that another profile in Azure has the name, or another hub has taken this one over.
	ReasonDNSNameNotAvailable = "DNSNameNotAvailable"
	// ReasonInvalid means that someone has to act.
	ReasonInvalid = "Invalid"
	// ReasonPending means that the controller waits for Azure or for a member.
	ReasonPending = "Pending"
)

// FinalizerProfile is on a TrafficManagerProfile that may exist in Azure.
const FinalizerProfile = "networking.fleet.azure.com/traffic-manager-profile-cleanup"

// TrafficManagerProfileList is a list of TrafficManagerProfiles.
//
// +kubebuilder:object:root=true
type TrafficManagerProfileList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrafficManagerProfile `json:"items"`
}
