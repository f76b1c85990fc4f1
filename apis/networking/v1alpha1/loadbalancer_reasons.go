package v1alpha1

// Reasons that a MultiClusterService in pod mode gives for what its load balancers do in Azure.
const (
	// ReasonBlockedBySecurityRule means that someone else's security rule keeps probes or
	// clients from pods. It is a reason of Degraded, and of Ready if no pod is left.
	ReasonBlockedBySecurityRule = "BlockedBySecurityRule"
	// ReasonSecurityGroupUnreadable means that mcs cannot tell whether a security group
	// lets calls through to some pods. It is a reason of Degraded.
	ReasonSecurityGroupUnreadable = "SecurityGroupUnreadable"
	// ReasonNetworkVacated means that a frontend holds a subnet or VNet that the fleet
	// has left. It is a reason of Degraded.
	ReasonNetworkVacated = "NetworkVacated"
	// ReasonTargetPortChanging means that a port is being moved to another target port.
	// It is a reason of Degraded.
	ReasonTargetPortChanging = "TargetPortChanging"
	// ReasonOnlyDrainedPods means that a regional address still leads to a drained member,
	// because its VNet has no other pod that is up. It is a reason of Degraded.
	ReasonOnlyDrainedPods = "OnlyDrainedPods"
)
