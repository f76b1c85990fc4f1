package v1alpha1

// Annotations and finalizers.
const (
	// AnnotationConfirmLeave, set to "true" on a Cluster or its FleetNetwork, lets a deselected member leave although
	// that deletes its load balancers or endpoints. It is removed from a Cluster once that has left.
	AnnotationConfirmLeave = "networking.fleet.azure.com/confirm-leave"

	// Finalizer keeps a Cluster until it has left the fleet, and a FleetNetwork until all its members have.
	Finalizer = "networking.fleet.azure.com/membership"

	// AnnotationPreTerminateHook is on a member's Machines while it owns load balancers. When the Cluster is deleted,
	// it keeps them running until the agents have deleted those, or the leave times out.
	AnnotationPreTerminateHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/fleetnet-load-balancers"
	// FinalizerLoadBalancers does the same on MachinePools, and so for AKS, which has no Machines.
	FinalizerLoadBalancers = "networking.fleet.azure.com/member-load-balancers"
)

// ConditionFleetJoined is set on each selected Cluster. It is True once both agents have joined and everything that
// the provider delivers is up to date.
const ConditionFleetJoined = "FleetJoined"

// Reasons of ConditionFleetJoined.
const (
	// ReasonJoined is the only reason for True.
	ReasonJoined = "Joined"
	// ReasonWaitingForControlPlane means that the Cluster's control plane is not initialized yet.
	ReasonWaitingForControlPlane = "WaitingForControlPlane"
	// ReasonWaitingForAgents means that the agents are installed, but have not both reported Joined.
	ReasonWaitingForAgents = "WaitingForAgents"
	// ReasonAgentsSilent means that the agents have joined, but their heartbeats have stopped.
	ReasonAgentsSilent = "AgentsSilent"
	// ReasonRolloutStuck means that an agent's Deployment cannot create its pods, or that they do not become ready.
	ReasonRolloutStuck = "RolloutStuck"
	// ReasonNameConflict means that another member has the same name.
	ReasonNameConflict = "NameConflict"
	// ReasonPodRangeConflict means that the declared pod or node ranges overlap another member's.
	ReasonPodRangeConflict = "PodRangeConflict"
	// ReasonInvalidSettings means that the member's name or Azure settings are wrong or incomplete.
	ReasonInvalidSettings = "InvalidSettings"
	// ReasonHubAddressUnknown means that the hub's address could not be discovered and has not been set.
	ReasonHubAddressUnknown = "HubAddressUnknown"
	// ReasonUnreachable means that the hub cannot reach the Cluster's API server.
	ReasonUnreachable = "Unreachable"
	// ReasonDeliveryFailed means that the hub's or the member's API server refused something, or that the
	// member cannot run the agents.
	ReasonDeliveryFailed = "DeliveryFailed"
	// ReasonLeaveNotConfirmed means that the Cluster is no longer selected, but stays a member because it may own
	// load balancers, or because the selector changed while it has endpoints. See AnnotationConfirmLeave.
	ReasonLeaveNotConfirmed = "LeaveNotConfirmed"
	// ReasonLeaving means that the member's endpoints are withdrawn and its agents are cleaning up.
	ReasonLeaving = "Leaving"
)

// Reasons that appear only in a FleetNetwork's list of members.
const (
	// ReasonPaused means that the Cluster is paused, so nothing is delivered or renewed.
	ReasonPaused = "Paused"
	// ReasonOtherFleetNetwork means that the Cluster takes its settings from another FleetNetwork.
	ReasonOtherFleetNetwork = "OtherFleetNetwork"
	// ReasonPending means that the Cluster has not been looked at yet.
	ReasonPending = "Pending"
)

// ConditionFleetPodsRoutable is set on each member's Cluster. It says whether other members can be expected to reach
// its pods, and never holds a member back.
const ConditionFleetPodsRoutable = "FleetPodsRoutable"

// Reasons of ConditionFleetPodsRoutable.
const (
	// ReasonVNetAddresses (True) means that the pods take addresses from the VNet.
	ReasonVNetAddresses = "VNetAddresses"
	// ReasonExportsNodes (True) means that others reach the pods through their nodes.
	ReasonExportsNodes = "ExportsNodes"
	// ReasonNodeRangesMissing (False) means that the member exports nodes, which lie outside its declared ranges.
	ReasonNodeRangesMissing = "NodeRangesMissing"
	// ReasonOverlayNetwork (False) means that the member exports pods, whose addresses mean nothing outside the cluster.
	ReasonOverlayNetwork = "OverlayNetwork"
	// ReasonPodRangesMayOverlap (Unknown) means that the Cluster's cidrBlocks overlap another member's.
	ReasonPodRangesMayOverlap = "PodRangesMayOverlap"
	// ReasonPodNetworkUnknown (Unknown) means that the Cluster does not record its kind of pod network.
	ReasonPodNetworkUnknown = "PodNetworkUnknown"
)

// ConditionFleetPreflightPassed is set on each member's Cluster, from the checks that come before every delivery.
const ConditionFleetPreflightPassed = "FleetPreflightPassed"

// Reasons of ConditionFleetPreflightPassed.
const (
	// ReasonPassed is the only reason for True.
	ReasonPassed = "Passed"
	// ReasonWarnings means that the agents are delivered, but that something should be put right.
	ReasonWarnings = "Warnings"
	// ReasonRefused means that the agents are neither installed nor changed. ConditionFleetJoined says so too.
	ReasonRefused = "Refused"
)

// ConditionReady is set on a FleetNetwork. It is True when every listed member has joined.
const ConditionReady = "Ready"

// Reasons of ConditionReady.
const (
	// ReasonAllJoined is the only reason for True.
	ReasonAllJoined = "AllJoined"
	// ReasonNotAllJoined means that status.members says what holds some back.
	ReasonNotAllJoined = "NotAllJoined"
	// ReasonNoClusters means that the selector matches no Cluster.
	ReasonNoClusters = "NoClusters"
	// ReasonInvalidSelector means that the selector cannot be read. Nobody joins or leaves until it is mended.
	ReasonInvalidSelector = "InvalidSelector"
	// ReasonFinalizerRefused means that the API server refuses to change the FleetNetwork's finalizer.
	ReasonFinalizerRefused = "FinalizerRefused"
	// ReasonDeleting means that the FleetNetwork waits for its members to leave.
	ReasonDeleting = "Deleting"
)
