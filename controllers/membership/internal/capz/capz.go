// Package capz reads where a cluster lies in Azure from the objects of Cluster API Provider Azure. It declares the few
// fields that it needs, because that provider's module would bring two more Azure SDKs with it.
package capz

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
)

const (
	kindSelfManaged = "AzureCluster"
	kindManaged     = "AzureManagedControlPlane"
	kindASOManaged  = "AzureASOManagedControlPlane"
)

var groupVersion = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta1"}

// Placement is where a cluster lies. What its objects do not record is empty.
type Placement struct {
	// OnAzure is false for a cluster on other infrastructure.
	OnAzure bool

	Cloud, SubscriptionID, ResourceGroup, Location string
	VNetName, VNetResourceGroup, SubnetName        string
	PodNetwork                                     podnetwork.Kind
}

// Source returns the kind, namespace and name of the object that describes the Cluster's place in Azure,
// or nil if it is on other infrastructure.
func Source(cluster *clusterv1.Cluster) *unstructured.Unstructured {
	for _, ref := range []clusterv1.ContractVersionedObjectReference{cluster.Spec.ControlPlaneRef, cluster.Spec.InfrastructureRef} {
		if ref.APIGroup == groupVersion.Group && (ref.Kind == kindManaged || ref.Kind == kindASOManaged || ref.Kind == kindSelfManaged) {
			return manifests.NewUnstructured(groupVersion.WithKind(ref.Kind), cluster.Namespace, ref.Name)
		}
	}
	return nil
}

// Read returns the placement that a Source or a ManagedCluster records.
func Read(source *unstructured.Unstructured) (Placement, error) {
	var object interface{ placement() Placement }
	switch source.GetKind() {
	case kindSelfManaged:
		object = &azureCluster{}
	case kindManaged:
		object = &managedControlPlane{}
	case kindASOManaged:
		object = &asoControlPlane{}
	default:
		object = &managedCluster{}
	}
	if err := decode(source, object); err != nil {
		return Placement{}, err
	}
	placement := object.placement()
	placement.OnAzure = true
	return placement, nil
}

// decode uses encoding/json, which matches keys to untagged fields whatever their case.
func decode(source *unstructured.Unstructured, into any) error {
	text, err := source.MarshalJSON()
	if err = cmp.Or(err, json.Unmarshal(text, into)); err != nil {
		return fmt.Errorf("reading %s %s: %w", source.GetKind(), source.GetName(), err)
	}
	return nil
}

type azureCluster struct {
	Spec struct {
		AzureEnvironment, SubscriptionID, ResourceGroup, Location string

		NetworkSpec struct {
			Vnet    struct{ Name, ResourceGroup string }
			Subnets []struct{ Name, Role string }
		}
	}
}

func (c *azureCluster) placement() Placement {
	s, vnet := c.Spec, c.Spec.NetworkSpec.Vnet
	placement := Placement{
		Cloud: s.AzureEnvironment, SubscriptionID: s.SubscriptionID, ResourceGroup: s.ResourceGroup, Location: s.Location,
		VNetName: vnet.Name, VNetResourceGroup: cmp.Or(vnet.ResourceGroup, s.ResourceGroup),
	}
	for _, subnet := range s.NetworkSpec.Subnets {
		if subnet.Role == "node" || subnet.Role == "cluster" {
			placement.SubnetName = subnet.Name
			break
		}
	}
	return placement
}

type managedControlPlane struct {
	Spec struct {
		AzureEnvironment, SubscriptionID, ResourceGroupName, Location, NetworkPlugin, NetworkPluginMode string

		VirtualNetwork struct {
			Name, ResourceGroup string
			Subnet              struct{ Name string }
		}
	}
}

// placement takes the cluster's own group and not its node group, where AKS may lock or remove what it did not make.
func (p *managedControlPlane) placement() Placement {
	s, vnet := p.Spec, p.Spec.VirtualNetwork
	return Placement{
		Cloud: s.AzureEnvironment, SubscriptionID: s.SubscriptionID, ResourceGroup: s.ResourceGroupName, Location: s.Location,
		VNetName: vnet.Name, VNetResourceGroup: cmp.Or(vnet.ResourceGroup, s.ResourceGroupName), SubnetName: vnet.Subnet.Name,
		PodNetwork: podNetwork(s.NetworkPlugin, s.NetworkPluginMode),
	}
}

func podNetwork(plugin, mode string) podnetwork.Kind {
	switch {
	case strings.EqualFold(mode, "overlay"):
		return podnetwork.Overlay
	case strings.EqualFold(plugin, "kubenet"):
		return podnetwork.Kubenet
	case strings.EqualFold(plugin, "azure"):
		return podnetwork.VNet
	default:
		return podnetwork.Unknown
	}
}
