package v1alpha1

const prefix = "networking.fleet.azure.com/"

// Annotations that users set on a ServiceExport of either API.
const (
	// AnnotationWeight is 0 to 1000, default 1. 0 drains the cluster. Other values matter only to Traffic Manager.
	AnnotationWeight = prefix + "weight"
	// AnnotationPriority is 0 to 1000, default 0. The lowest number that has
	// ready endpoints gets the traffic.
	AnnotationPriority = prefix + "priority"
	// AnnotationAffinity is none, local or remote.
	AnnotationAffinity = prefix + "affinity"
	// AnnotationConsumers lists, with commas, the members that may import.
	AnnotationConsumers = prefix + "consumers"
	// AnnotationMinReady is 1 to 10000, default 1. While the chosen exporters
	// have fewer ready pods, the next in line get calls too.
	AnnotationMinReady = prefix + "min-ready"
)

// Annotations that users set on a Service of their own.
const (
	// AnnotationImport names the fleet service, of the same namespace, whose endpoints fill the Service.
	AnnotationImport = prefix + "import"
	// AnnotationImportClusters lists, with commas, the only exporters to take endpoints from.
	AnnotationImportClusters = prefix + "import-clusters"
)

// Annotations that users set on a MultiClusterService.
const (
	// AnnotationInternalLoadBalancer is a boolean that asks for a private frontend.
	AnnotationInternalLoadBalancer = prefix + "azure-load-balancer-internal"
	// AnnotationLoadBalancerMode is pod or node.
	AnnotationLoadBalancerMode = prefix + "load-balancer-mode"
	// AnnotationLoadBalancerTier is Global or Regional.
	AnnotationLoadBalancerTier = prefix + "load-balancer-tier"
)

// MemberNamespacePrefix and a member's name make its namespace on the hub.
const MemberNamespacePrefix = "fleet-member-"

// Annotations on a member's hub Namespace, which the member cannot write.
const (
	// AnnotationPodRanges lists, with commas, the CIDRs that the member's
	// endpoints must lie in. Without it any routable address is accepted.
	AnnotationPodRanges = prefix + "pod-ranges"
	// AnnotationRegion is the member's region.
	AnnotationRegion = prefix + "region"
	// AnnotationLeaving, with any value, withdraws all of the member's exports.
	AnnotationLeaving = prefix + "leaving"
	// AnnotationDrain, if "true", makes each of the member's exports give way
	// wherever another cluster has a ready pod.
	AnnotationDrain = prefix + "drain"
	// AnnotationPublicIPGroups lists, with commas, the Azure resource groups whose public IPs
	// the member may name for Traffic Manager. It overrides the flag --public-ip-resource-groups.
	AnnotationPublicIPGroups = prefix + "public-ip-resource-groups"
)

// Annotations on an InternalServiceExport, for Traffic Manager. Each has one writer.
const (
	// AnnotationFrontendRequested is set by the hub while a TrafficManagerBackend names the service.
	AnnotationFrontendRequested = prefix + "frontend-requested"
	// AnnotationPublicIP is set by mcs. It says which public IP in Azure has the frontend's address.
	AnnotationPublicIP = prefix + "public-ip"
)

// Labels that fleetnet sets.
const (
	// LabelDerivedService, on a MultiClusterService, names its derived Service.
	LabelDerivedService = prefix + "derived-service"
	// LabelImport, on a derived Service, an imported EndpointSlice or a standard
	// ServiceImport, names the imported service.
	LabelImport = prefix + "service-import"
	// LabelFilledService, on an EndpointSlice that fills a user's Service, names that Service.
	LabelFilledService = prefix + "filled-service"
	// LabelSourceCluster, on an imported EndpointSlice, names its exporter.
	LabelSourceCluster = prefix + "source-cluster"
	// LabelTraffic, on an imported EndpointSlice, is a Traffic value.
	LabelTraffic = prefix + "traffic"
	// LabelDraining is "true" on an imported EndpointSlice that is Drained only because its exporter's whole cluster is.
	LabelDraining = prefix + "draining"
	// LabelView marks a ServiceImport that the hub wrote to show a merged
	// service. It is no request to import.
	LabelView = prefix + "view"
)

// FinalizerLoadBalancer is on a MultiClusterService that may have resources in Azure.
const FinalizerLoadBalancer = prefix + "load-balancer"

// LabelImplicit marks a ServiceImport that was made for a MultiClusterService,
// and is deleted when none names or still serves it. Remove the label to keep the import.
const LabelImplicit = prefix + "implicit"

// AnnotationNodeModeKeys lists, on a derived Service in node mode, the
// annotations that were copied from its MultiClusterService.
const AnnotationNodeModeKeys = prefix + "node-mode-annotations"

// EndpointSliceManager is the managed-by label of imported EndpointSlices.
const EndpointSliceManager = "endpointsliceimport.networking.fleet.azure.com"

// Traffic says what traffic policy allows an imported EndpointSlice.
type Traffic string

// The values of LabelTraffic. Only Active slices are visible to kube-proxy and DNS.
const (
	// TrafficActive slices get calls from this cluster and from load balancers.
	TrafficActive Traffic = "Active"
	// TrafficDistant slices lost by affinity, which load balancers ignore.
	TrafficDistant Traffic = "Distant"
	// TrafficStandby slices lost by priority. Those of a drained member would do so without any drain, too.
	TrafficStandby Traffic = "Standby"
	// TrafficDrained slices come from an export of weight 0, or from a drained member.
	TrafficDrained Traffic = "Drained"
)
