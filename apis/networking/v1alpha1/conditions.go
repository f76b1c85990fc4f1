package v1alpha1

// Condition types.
const (
	// ConditionValid says whether an export or a MultiClusterService can be used.
	ConditionValid = "Valid"
	// ConditionConflict says whether the exporters of a service disagree.
	ConditionConflict = "Conflict"
	// ConditionReady says whether the object has taken effect.
	ConditionReady = "Ready"
	// ConditionEndpointsAccepted is present, and false, on an export while
	// some of its endpoints are refused.
	ConditionEndpointsAccepted = "EndpointsAccepted"
	// ConditionDrained is present, and true with ReasonMemberDrained, on an export while its member is drained.
	ConditionDrained = "Drained"
	// ConditionStale is present, and true, on an import while the hub does not
	// hear from one of its exporters.
	ConditionStale = "Stale"
	// ConditionHubConnected is present, and false, while the member is cut off.
	ConditionHubConnected = "HubConnected"
)

// Reasons of a ServiceExport's Valid and Conflict conditions. The standard's
// ServiceExport has the standard's reasons instead, where it defines one.
const (
	ReasonServiceIsValid            = "ServiceIsValid"
	ReasonServiceNotFound           = "ServiceNotFound"
	ReasonServiceIneligible         = "ServiceIneligible"
	ReasonInvalidWeightAnnotation   = "ServiceExportInvalidWeightAnnotation"
	ReasonInvalidAnnotation         = "InvalidAnnotation"
	ReasonPendingConflictResolution = "ServicePendingConflictResolution"
	ReasonNoConflictFound           = "NoConflictFound"
	ReasonConflictFound             = "ConflictFound"
)

// Reasons of an export's Ready and EndpointsAccepted conditions.
const (
	ReasonExported         = "Exported"
	ReasonPending          = "Pending"
	ReasonFailed           = "Failed"
	ReasonNamespaceDenied  = "NamespaceDenied"
	ReasonWrongCluster     = "WrongCluster"
	ReasonInvalidRecord    = "InvalidRecord"
	ReasonLimitExceeded    = "LimitExceeded"
	ReasonMemberLeft       = "MemberLeft"
	ReasonEndpointsRefused = "EndpointsRefused"
)

// ReasonMemberDrained is the reason of an export's Drained condition.
const ReasonMemberDrained = "MemberDrained"

// Reasons of an import's Ready and Stale conditions.
const (
	ReasonReady                = "Ready"
	ReasonNotExported          = "NotExported"
	ReasonNotAConsumer         = "NotAConsumer"
	ReasonIPFamilyNotSupported = "IPFamilyNotSupported"
	ReasonExporterSilent       = "ExporterSilent"
)

// Reasons of the Degraded condition of an export or an import, which is present,
// and true, while what is served differs from what is wanted.
const (
	// ReasonWriteFailed means that member-net cannot write an object, here or on the hub.
	ReasonWriteFailed = "WriteFailed"
	// ReasonHubWriteFailed means that hub-net cannot write a record.
	ReasonHubWriteFailed = "HubWriteFailed"
	// ReasonExporterLagging means that an exporter's changes do not reach the hub.
	ReasonExporterLagging = "ExporterLagging"
	// ReasonHubNotAnswering means that the hub's API server answers, but hub-net does not.
	ReasonHubNotAnswering = "HubNotAnswering"
)

// Reasons of the HubConnected condition.
const (
	// ReasonHubUnreachable means that the hub does not answer.
	ReasonHubUnreachable = "HubUnreachable"
	// ReasonNotJoined means that the hub answers but has no such member.
	ReasonNotJoined = "NotJoined"
	// ReasonCredentialUnusable means that the credential cannot be read, or
	// that the hub has just refused it.
	ReasonCredentialUnusable = "CredentialUnusable"
	// ReasonEvicted means that the hub keeps refusing the member's credential.
	ReasonEvicted = "Evicted"
	// ReasonHeartbeatRefused means that the hub answers but does not store the
	// member's heartbeats, and so will take the member for stale.
	ReasonHeartbeatRefused = "HeartbeatRefused"
)

// Reasons of the Warning events on a Service that has AnnotationImport. Such a
// Service also gets ReasonInvalidAnnotation, ReasonServiceIneligible, and an import's reasons.
const (
	// ReasonUnknownCluster means that AnnotationImportClusters names no member of the fleet.
	ReasonUnknownCluster = "UnknownCluster"
	// ReasonPortNotFound means that one of the Service's ports matches none of the import's.
	ReasonPortNotFound = "PortNotFound"
	// ReasonLocalTrafficPolicy means that kube-proxy keeps the Service's calls on the caller's node.
	ReasonLocalTrafficPolicy = "LocalTrafficPolicy"
)
