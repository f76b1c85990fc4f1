package clusterapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	addonsv1alpha1 "github.com/fleetnet/fleetnet/apis/addons/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/membership/internal/capz"
	"github.com/fleetnet/fleetnet/controllers/membership/internal/hubside"
	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/text"
)

// The CRD has these defaults too. They are for a member whose FleetNetwork has gone.

func (s selection) tokenPolicy() hubside.TokenPolicy {
	credential := s.spec().Credential
	lifetime := cmp.Or(seconds(credential.LifetimeSeconds), 24*time.Hour)
	return hubside.TokenPolicy{Lifetime: lifetime, RenewAfter: seconds(credential.RenewAfterSeconds)}
}

func (s selection) leaveTimeout() time.Duration {
	return cmp.Or(seconds(s.spec().LeaveTimeoutSeconds), 10*time.Minute)
}

func (s selection) heartbeatSeconds() int32 {
	return cmp.Or(s.spec().Agents.HeartbeatPeriodSeconds, 10)
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func (s selection) region(placement capz.Placement) string {
	return text.Region(cmp.Or(s.overrides().Region, placement.Location))
}

// agents returns what should run on the member.
func (s selection) agents(placement capz.Placement, defaults Options) (*manifests.Member, error) {
	cloudConfig, err := s.cloudConfig(placement)
	if err != nil {
		return nil, err
	}
	agents := s.spec().Agents
	if s.exportsNodes() && !manifests.CanExportNodes(agents.Image.Tag) {
		return nil, conditions.Problemf(addonsv1alpha1.ReasonInvalidSettings,
			"agents of %s cannot export nodes; change the FleetNetwork's spec.agents.image.tag, or set defaultEndpoints to pods", agents.Image.Tag)
	}
	return &manifests.Member{
		Name:      s.name(),
		Namespace: manifests.MemberNamespace,
		Pods: manifests.Pods{
			Registry: cmp.Or(agents.Image.Registry, defaults.AgentRegistry), Tag: cmp.Or(agents.Image.Tag, defaults.AgentTag),
			PullSecrets: agents.Image.PullSecrets, Replicas: agents.Replicas, Resources: agents.Resources,
			NodeSelector: agents.NodeSelector, Tolerations: agents.Tolerations,
		},
		StandardAPI:   ptr.Deref(agents.StandardAPI, true),
		DNS:           manifests.DNS{Mode: agents.ClustersetDNS.Mode, Image: agents.ClustersetDNS.Image},
		CloudConfig:   cloudConfig,
		MemberNetArgs: agents.MemberNetArgs,
		MCSArgs:       agents.MCSArgs,
	}, nil
}

// cloudConfig takes each value from the Cluster's overrides, else from spec.azure, else from CAPZ. It is nil, which
// means node mode, without Azure settings, and for a Cluster on other infrastructure that has none of its own.
func (s selection) cloudConfig(placement capz.Placement) (*cloudconfig.Settings, error) {
	if s.overrides().Azure == nil && (s.spec().Azure == nil || !placement.OnAzure) {
		return nil, nil
	}
	own, all := ptr.Deref(s.overrides().Azure, addonsv1alpha1.Azure{}), ptr.Deref(s.spec().Azure, addonsv1alpha1.Azure{})
	if own.Identity.Type != "" && own.Identity.Type != cmp.Or(all.Identity.Type, addonsv1alpha1.WorkloadIdentity) {
		all.Identity.ClientID = "" // It names an identity of the other type.
	}
	config := &cloudconfig.Settings{
		Cloud:             first(own.Cloud, all.Cloud, placement.Cloud),
		SubscriptionID:    first(own.SubscriptionID, all.SubscriptionID, placement.SubscriptionID),
		ResourceGroup:     first(own.ResourceGroup, all.ResourceGroup, placement.ResourceGroup),
		Location:          s.region(placement),
		VNetName:          first(own.VNetName, all.VNetName, placement.VNetName),
		VNetResourceGroup: first(own.VNetResourceGroup, all.VNetResourceGroup, placement.VNetResourceGroup),
		SubnetName:        first(own.SubnetName, all.SubnetName, placement.SubnetName),
		Tags:              labels.Merge(all.Tags, own.Tags),
		ClientID:          first(own.Identity.ClientID, all.Identity.ClientID),
		TenantID:          first(own.Identity.TenantID, all.Identity.TenantID),
		ManagedIdentity:   first(own.Identity.Type, all.Identity.Type) == addonsv1alpha1.ManagedIdentity,
	}
	config.OpenNodeSecurityGroups = ptr.Deref(cmp.Or(own.OpenNodeSecurityGroups, all.OpenNodeSecurityGroups), false)
	byID := map[string]cloudconfig.VirtualNetwork{}
	for _, network := range slices.Concat(all.VirtualNetworks, own.VirtualNetworks) {
		byID[strings.ToLower(strings.TrimSuffix(network.ID, "/"))] = cloudconfig.VirtualNetwork(network)
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		config.VirtualNetworks = append(config.VirtualNetworks, byID[id])
	}

	required := map[string]string{
		"azure.subscriptionID": config.SubscriptionID, "azure.resourceGroup": config.ResourceGroup,
		"azure.vnetName": config.VNetName, "region": config.Location,
	}
	if !config.ManagedIdentity {
		required["azure.identity.clientID"], required["azure.identity.tenantID"] = config.ClientID, config.TenantID
	}
	if maps.DeleteFunc(required, func(_, value string) bool { return value != "" }); len(required) > 0 {
		return nil, conditions.Problemf(addonsv1alpha1.ReasonInvalidSettings, "the cloud config lacks %s, which the Cluster's objects "+
			"do not record; set that in the FleetNetwork's spec.clusters", strings.Join(slices.Sorted(maps.Keys(required)), ", "))
	}
	if err := config.CheckForConfigMap(); err != nil {
		return nil, conditions.Problemf(addonsv1alpha1.ReasonInvalidSettings,
			"mcs would not start with the cloud config that the FleetNetwork's azure settings give: %s",
			strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return config, nil
}

func first(values ...string) string {
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			return value
		}
	}
	return ""
}
