package v1alpha1

// EndpointKind says whose addresses an exporter publishes.
// +kubebuilder:validation:Enum=Pods;Nodes
type EndpointKind string

// The kinds of endpoint.
const (
	// EndpointsPods are pods' own addresses and ports.
	EndpointsPods EndpointKind = "Pods"
	// EndpointsNodes are the nodes that run the pods, with the node ports of a companion Service.
	EndpointsNodes EndpointKind = "Nodes"
)

// Annotations that users set on a ServiceExport of either API.
const (
	// AnnotationEndpoints is pods or nodes: whose addresses other clusters call. The default is the member's.
	AnnotationEndpoints = prefix + "endpoints"
	// AnnotationNodePorts lists, with commas, PORT:NODEPORT for an export of nodes.
	// Without it the node ports follow from the service's name.
	AnnotationNodePorts = prefix + "node-ports"
)

// AnnotationNodeRanges is on a member's hub Namespace, and lists with commas the CIDRs of the
// member's nodes. Its endpoints must then lie in these or in those of AnnotationPodRanges.
const AnnotationNodeRanges = prefix + "node-ranges"

// Labels that fleetnet sets for exports of nodes.
const (
	// LabelCompanionOf, on a companion Service and its EndpointSlices, names the exported Service.
	LabelCompanionOf = prefix + "companion-of"
	// LabelEndpoints is EndpointsNodes on an imported EndpointSlice whose endpoints are nodes.
	LabelEndpoints = prefix + "endpoints"
	// LabelOnlyFor, on an imported EndpointSlice, is an Audience. Without it the slice is for both.
	LabelOnlyFor = prefix + "only-for"
)

// AnnotationReadyPods counts the ready pods behind the nodes of an imported EndpointSlice.
const AnnotationReadyPods = prefix + "ready-pods"

// CompanionSliceManager is the managed-by label of the EndpointSlices that are copied to a companion Service.
const CompanionSliceManager = "companion.networking.fleet.azure.com"

// Audience says who uses an imported EndpointSlice. A member that exports nodes
// calls its own pods directly, but its load balancers can reach only its nodes.
type Audience string

// The values of LabelOnlyFor.
const (
	AudienceCluster      Audience = "Cluster"
	AudienceLoadBalancer Audience = "LoadBalancer"
)

// ConditionSwitching is present, and true, on an export that goes on publishing
// its former kind of endpoint until importers have the new. Its reason is ReasonPending.
const ConditionSwitching = "Switching"

// Reasons that concern exports of nodes, and overlapping networks.
const (
	// ReasonNodePortUnavailable, of EndpointsAccepted, means that the companion Service cannot be written.
	ReasonNodePortUnavailable = "NodePortUnavailable"
	// ReasonNodeUnknown, of EndpointsAccepted, means that some ready endpoints have no node with an internal address.
	ReasonNodeUnknown = "NodeUnknown"
	// ReasonHeadlessService, of EndpointsAccepted, means that a headless Service has no node port to publish.
	ReasonHeadlessService = "HeadlessService"
	// ReasonNodePortTaken, of an export's Degraded condition, means that a node port that AnnotationNodePorts asks for cannot be had.
	ReasonNodePortTaken = "NodePortTaken"
	// ReasonPodRangeOverlap, of an import's Degraded and Ready conditions, means that
	// another cluster's endpoints are left out because they lie in this cluster's pod range.
	ReasonPodRangeOverlap = "PodRangeOverlap"
)
