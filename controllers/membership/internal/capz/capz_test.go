package capz

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
)

func TestRead(t *testing.T) {
	for _, test := range []struct {
		kind, spec string
		want       Placement
	}{
		{kindSelfManaged, `{subscriptionID: s, resourceGroup: g, location: l, azureEnvironment: AzureChinaCloud,
			networkSpec: {vnet: {name: v}, subnets: [{name: cp, role: control-plane}, {name: one, role: node}, {name: two, role: node}]}}`,
			Placement{Cloud: "AzureChinaCloud", SubscriptionID: "s", ResourceGroup: "g",
				Location: "l", VNetName: "v", VNetResourceGroup: "g", SubnetName: "one"}},
		{kindManaged, `{resourceGroupName: g, nodeResourceGroupName: MC_g, networkPlugin: azure,
			virtualNetwork: {name: v, resourceGroup: net, subnet: {name: one}}}`,
			Placement{ResourceGroup: "g", VNetName: "v", VNetResourceGroup: "net", SubnetName: "one", PodNetwork: podnetwork.VNet}},
		{kindManaged, `{networkPlugin: azure, networkPluginMode: Overlay}`, Placement{PodNetwork: podnetwork.Overlay}},
		{kindASOManaged, `{resources: [{kind: Other}, {kind: ManagedCluster, spec: {location: l, networkProfile: {networkPlugin: kubenet}}}]}`,
			Placement{Location: "l", PodNetwork: podnetwork.Kubenet}},
	} {
		ref := clusterv1.ContractVersionedObjectReference{APIGroup: groupVersion.Group, Kind: test.kind, Name: "a"}
		source := Source(&clusterv1.Cluster{Spec: clusterv1.ClusterSpec{ControlPlaneRef: ref}})
		source.Object["spec"], test.want.OnAzure = fields(t, test.spec), true
		got, err := Read(source)
		if diff := cmp.Diff(test.want, got); diff != "" || err != nil {
			t.Errorf("%s: error %v (-want +got):\n%s", test.kind, err, diff)
		}
	}
}

func TestAnASOClusterIsPlacedByTheStatusOfItsManagedCluster(t *testing.T) {
	ref := clusterv1.ContractVersionedObjectReference{APIGroup: groupVersion.Group, Kind: kindASOManaged, Name: "a"}
	source := Source(&clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "x"}, Spec: clusterv1.ClusterSpec{ControlPlaneRef: ref}})
	source.Object["spec"] = fields(t, `{resources: [{kind: Other, spec: {location: elsewhere}},
		{apiVersion: containerservice.azure.com/v1api20231001, kind: ManagedCluster, metadata: {name: aks}}]}`)
	managed := ManagedCluster(source)
	if managed == nil || managed.GetAPIVersion() != "containerservice.azure.com/v1api20231001" ||
		managed.GetNamespace()+"/"+managed.GetName() != "x/aks" {
		t.Fatalf("the ManagedCluster is %v", managed)
	}

	const (
		id      = "id: /subscriptions/s/resourcegroups/g/providers/Microsoft.ContainerService/managedClusters/aks, nodeResourceGroup: MC_g"
		subnets = "/subscriptions/s/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/v/subnets/"
	)
	for status, want := range map[string]Placement{
		"": {},
		id + ", networkProfile: {networkPlugin: azure}, agentPoolProfiles: [" +
			"{mode: User, vnetSubnetID: " + subnets + "two}, {mode: System, vnetSubnetID: " + subnets + "one}]": {
			SubscriptionID: "s", ResourceGroup: "g", VNetName: "v", VNetResourceGroup: "net", SubnetName: "one", PodNetwork: podnetwork.VNet,
		},
		id + ", networkProfile: {networkPlugin: azure, networkPluginMode: overlay}, agentPoolProfiles: [{mode: System}]": {
			SubscriptionID: "s", ResourceGroup: "g", VNetResourceGroup: "MC_g", PodNetwork: podnetwork.Overlay,
		},
	} {
		managed.Object["spec"], managed.Object["status"] = fields(t, "{location: l}"), fields(t, "{"+status+"}")
		want.OnAzure, want.Location = true, "l"
		got, err := Read(managed)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: error %v (-want +got):\n%s", status, err, diff)
		}
	}
}

func fields(t *testing.T, text string) (parsed map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestOtherInfrastructureHasNoSource(t *testing.T) {
	ref := clusterv1.ContractVersionedObjectReference{APIGroup: groupVersion.Group, Kind: "DockerCluster", Name: "a"}
	if source := Source(&clusterv1.Cluster{Spec: clusterv1.ClusterSpec{InfrastructureRef: ref}}); source != nil {
		t.Errorf("got %v", source)
	}
}
