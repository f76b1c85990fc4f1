package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FleetNetwork makes the Clusters that it selects, in its own namespace, members of this hub's fleet.
// All FleetNetworks on a hub feed the same fleet; several let groups of Clusters have different settings.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api;fleet-networking,shortName=fleetnet
// +kubebuilder:metadata:labels={"clusterctl.cluster.x-k8s.io=","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Joined",type=integer,JSONPath=`.status.joinedMembers`
// +kubebuilder:printcolumn:name="Members",type=integer,JSONPath=`.status.totalMembers`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type FleetNetwork struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec FleetNetworkSpec `json:"spec"`
	// +optional
	Status FleetNetworkStatus `json:"status,omitzero"`
}

// FleetNetworkList is a list of FleetNetworks.
//
// +kubebuilder:object:root=true
type FleetNetworkList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetNetwork `json:"items"`
}

// FleetNetworkSpec chooses the members and says how their agents run.
type FleetNetworkSpec struct {
	// ClusterSelector selects Clusters in this namespace. An empty selector selects all of them.
	// +required
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`

	// Agents says how member-net and mcs run on each member.
	// +optional
	// +kubebuilder:default={}
	Agents Agents `json:"agents,omitzero"`

	// Credential says how long members' hub tokens last.
	// +optional
	// +kubebuilder:default={}
	Credential Credential `json:"credential,omitzero"`

	// LeaveTimeoutSeconds is how long a leaving member's agents get to clean up before the hub finishes alone.
	// +optional
	// +kubebuilder:default=600
	// +kubebuilder:validation:Minimum=1
	LeaveTimeoutSeconds int32 `json:"leaveTimeoutSeconds,omitempty"`

	// Azure gives the members on Azure a cloud config. Without it they serve MultiClusterServices in node mode.
	// +optional
	Azure *Azure `json:"azure,omitempty"`

	// Clusters holds settings for single Clusters. Naming a Cluster here does not select it.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1000
	Clusters []ClusterSettings `json:"clusters,omitempty"`
}

// Agents says how member-net and mcs run.
//
// +kubebuilder:validation:XValidation:rule="self.standardAPI || !has(self.clustersetDNS) || self.clustersetDNS.mode == 'off'",message="clustersetDNS needs standardAPI"
type Agents struct {
	// Image says where the agents' images come from. It defaults to the provider's own registry and version.
	// +optional
	Image Image `json:"image,omitzero"`

	// Replicas is the number of pods of each agent. One is active at a time.
	// +optional
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	Replicas int32 `json:"replicas,omitempty"`

	// Resources replaces the default requests and limits of each agent.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// NodeSelector is added to the agents' pods.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Tolerations are added to the agents' pods.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// HeartbeatPeriodSeconds is the time between an agent's heartbeats.
	// +optional
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=600
	HeartbeatPeriodSeconds int32 `json:"heartbeatPeriodSeconds,omitempty"`

	// StandardAPI serves multicluster.x-k8s.io, and installs its CRDs where they are missing.
	// Switch it off where another implementation owns that API.
	// +optional
	// +kubebuilder:default=true
	StandardAPI *bool `json:"standardAPI,omitempty"`

	// ClustersetDNS says how member-net makes clusterset.local resolve.
	// +optional
	ClustersetDNS ClustersetDNS `json:"clustersetDNS,omitzero"`

	// DefaultEndpoints is whose addresses members export where a ServiceExport does not say: pods or nodes.
	// Without it a member keeps what it has, and a new member exports nodes if it is AKS on an overlay.
	// +optional
	// +kubebuilder:validation:Enum=pods;nodes
	DefaultEndpoints string `json:"defaultEndpoints,omitempty"`

	// MemberNetArgs are further flags for member-net.
	// +optional
	// +listType=atomic
	MemberNetArgs []string `json:"memberNetArgs,omitempty"`

	// MCSArgs are further flags for mcs.
	// +optional
	// +listType=atomic
	MCSArgs []string `json:"mcsArgs,omitempty"`
}

// ClustersetDNS says how member-net makes clusterset.local resolve.
type ClustersetDNS struct {
	// Mode chooses how the cluster's CoreDNS is changed. Going back to "off" takes the change out again.
	// +optional
	// +kubebuilder:default="off"
	// +kubebuilder:validation:Enum="off";auto;corefile;coredns-custom;forward
	Mode string `json:"mode,omitempty"`

	// Image is the image of the second CoreDNS, where one is needed.
	// +optional
	Image string `json:"image,omitempty"`
}

// Image names the images REGISTRY/member-net:TAG and REGISTRY/mcs:TAG.
type Image struct {
	// Registry is what comes before the program's name, such as example.azurecr.io/fleetnet.
	// +optional
	// +kubebuilder:validation:Pattern=`^[^\s@]*$`
	Registry string `json:"registry,omitempty"`

	// Tag pins the agents' version. Without it they are upgraded with the provider.
	// +optional
	// +kubebuilder:validation:Pattern=`^(\w[\w.-]{0,127})?$`
	Tag string `json:"tag,omitempty"`

	// PullSecrets names Secrets that exist in each member's fleet-system namespace.
	// +optional
	// +listType=set
	PullSecrets []string `json:"pullSecrets,omitempty"`
}

// Credential says how long members' hub tokens last.
//
// +kubebuilder:validation:XValidation:rule="!has(self.renewAfterSeconds) || self.renewAfterSeconds * 2 <= self.lifetimeSeconds",message="renewAfterSeconds must be at most half of lifetimeSeconds, so that a new token arrives in time"
type Credential struct {
	// LifetimeSeconds is how long a token is valid, unless the hub's API server grants less.
	// +optional
	// +kubebuilder:default=86400
	// +kubebuilder:validation:Minimum=600
	LifetimeSeconds int32 `json:"lifetimeSeconds,omitempty"`

	// RenewAfterSeconds is the age at which a token is replaced. It defaults to a third of its lifetime.
	// +optional
	// +kubebuilder:validation:Minimum=1
	RenewAfterSeconds int32 `json:"renewAfterSeconds,omitempty"`
}

// Azure says who mcs signs in as, and where its resources go.
type Azure struct {
	// Identity is the identity of mcs.
	// +optional
	Identity AzureIdentity `json:"identity,omitzero"`

	// Cloud is the name of the Azure cloud, such as AzureUSGovernmentCloud.
	// +optional
	Cloud string `json:"cloud,omitempty"`

	// SubscriptionID is the subscription of the cluster's VNet.
	// +optional
	SubscriptionID string `json:"subscriptionID,omitempty"`

	// ResourceGroup receives the load balancers and public IPs. It defaults to the cluster's own group.
	// +optional
	ResourceGroup string `json:"resourceGroup,omitempty"`

	// VNetName names the cluster's VNet.
	// +optional
	VNetName string `json:"vnetName,omitempty"`

	// VNetResourceGroup holds the cluster's VNet.
	// +optional
	VNetResourceGroup string `json:"vnetResourceGroup,omitempty"`

	// SubnetName names the subnet of the cluster's nodes.
	// +optional
	SubnetName string `json:"subnetName,omitempty"`

	// OpenNodeSecurityGroups lets mcs add rules to the security groups on exporters' nodes, which a public load balancer
	// in pod mode needs on AKS. AKS does not support changes to those groups.
	// +optional
	OpenNodeSecurityGroups *bool `json:"openNodeSecurityGroups,omitempty"`

	// Tags are added to every Azure resource that mcs creates.
	// +optional
	Tags map[string]string `json:"tags,omitempty"`

	// VirtualNetworks names VNets beyond the cluster's own and its peers, and overrides the defaults for any VNet.
	// +optional
	// +listType=map
	// +listMapKey=id
	VirtualNetworks []AzureVirtualNetwork `json:"virtualNetworks,omitempty"`
}

// AzureIdentity is a Microsoft Entra identity that needs no secret.
type AzureIdentity struct {
	// Type is WorkloadIdentity (the default), or ManagedIdentity for an identity that is assigned to the nodes.
	// +optional
	// +kubebuilder:validation:Enum=WorkloadIdentity;ManagedIdentity
	Type string `json:"type,omitempty"`

	// ClientID is the identity's client ID.
	// +optional
	ClientID string `json:"clientID,omitempty"`

	// TenantID is the identity's tenant. Workload identity needs it.
	// +optional
	TenantID string `json:"tenantID,omitempty"`
}

// The types of AzureIdentity.
const (
	WorkloadIdentity = "WorkloadIdentity"
	ManagedIdentity  = "ManagedIdentity"
)

// AzureVirtualNetwork overrides the defaults for one VNet.
type AzureVirtualNetwork struct {
	// ID is the VNet's resource ID.
	// +required
	// +kubebuilder:validation:Pattern=`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Network/virtualNetworks/[^/]+/?$`
	ID string `json:"id"`

	// SubscriptionID receives this VNet's load balancers and public IPs.
	// +optional
	SubscriptionID string `json:"subscriptionID,omitempty"`

	// ResourceGroup receives this VNet's load balancers and public IPs.
	// +optional
	ResourceGroup string `json:"resourceGroup,omitempty"`

	// SubnetName is the subnet for internal frontends.
	// +optional
	SubnetName string `json:"subnetName,omitempty"`

	// SecurityGroups are the resource IDs of the groups that receive the security rules. An empty list means none.
	// +optional
	// +listType=atomic
	SecurityGroups []string `json:"securityGroups,omitzero"`
}

// ClusterSettings holds the settings of one Cluster.
type ClusterSettings struct {
	// Name is the Cluster's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// MemberName is the Cluster's name in the fleet. It defaults to the Cluster's name.
	// Changing it makes the member leave and join again.
	// +optional
	// +kubebuilder:validation:MaxLength=50
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	MemberName string `json:"memberName,omitempty"`

	// Region is the member's region. On Azure it defaults to the cluster's location.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Region string `json:"region,omitempty"`

	// PodRanges are the CIDRs of the member's pods. The hub refuses its endpoints outside these and NodeRanges. It
	// holds back a later member whose ranges overlap, unless one of the two exports nodes.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=49
	// +kubebuilder:validation:items:XValidation:rule="isCIDR(self)",message="must be a CIDR, such as 10.1.0.0/20"
	PodRanges []string `json:"podRanges,omitempty"`

	// NodeRanges are the CIDRs of the member's nodes. A member that exports nodes needs them if its PodRanges do
	// not hold its nodes. The hub holds back a later member whose ranges overlap.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=49
	// +kubebuilder:validation:items:XValidation:rule="isCIDR(self)",message="must be a CIDR, such as 10.1.0.0/20"
	NodeRanges []string `json:"nodeRanges,omitempty"`

	// DefaultEndpoints overrides spec.agents.defaultEndpoints.
	// +optional
	// +kubebuilder:validation:Enum=pods;nodes
	DefaultEndpoints string `json:"defaultEndpoints,omitempty"`

	// Azure overrides spec.azure field by field.
	// +optional
	Azure *Azure `json:"azure,omitempty"`
}

// FleetNetworkStatus lists the members and what holds them back.
type FleetNetworkStatus struct {
	// Conditions holds Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// TotalMembers is the length of Members.
	// +optional
	TotalMembers int32 `json:"totalMembers"`

	// JoinedMembers counts the members that have joined and have nothing holding them back.
	// +optional
	JoinedMembers int32 `json:"joinedMembers"`

	// Members lists the selected Clusters, and those that are still leaving.
	// +optional
	// +listType=map
	// +listMapKey=cluster
	Members []MemberStatus `json:"members,omitempty"`

	// Abandoned lists the last 20 members that the hub removed without their agents' help.
	// +optional
	// +listType=atomic
	Abandoned []AbandonedMember `json:"abandoned,omitempty"`
}

// MemberStatus is the state of one Cluster.
type MemberStatus struct {
	// Cluster is the Cluster's name.
	// +required
	Cluster string `json:"cluster"`

	// Name is its name in the fleet.
	// +required
	Name string `json:"name"`

	// Joined is true when the member has joined and nothing holds it back.
	// +required
	Joined bool `json:"joined"`

	// Reason says in one word what holds the member back, or Joined.
	// +required
	Reason string `json:"reason"`

	// Message gives the cause and the remedy.
	// +optional
	Message string `json:"message,omitempty"`

	// Warning says what should be put right although it does not hold the member back.
	// +optional
	Warning string `json:"warning,omitempty"`
}

// AbandonedMember records a member whose agents did not confirm their clean-up.
type AbandonedMember struct {
	// Cluster is the Cluster's name.
	// +required
	Cluster string `json:"cluster"`

	// Name was its name in the fleet.
	// +required
	Name string `json:"name"`

	// Time is when the member was asked to leave.
	// +required
	Time metav1.Time `json:"time"`

	// Message says what may remain in Azure, and how to find it.
	// +required
	Message string `json:"message"`
}
