package provider_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func helmWithValues(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "values.yaml")
	fleettest.Must(t, os.WriteFile(path, []byte(values), 0o600))
	return run(ctx, "helm", nil, append(args, "--namespace=somewhere", "--kube-version=1.34.0", "--values="+path)...)
}

// byName leaves out what only Helm needs: its hooks, and the mark that keeps CRDs.
func byName(t *testing.T, stream []byte) map[string]map[string]any {
	t.Helper()
	objects, err := localfleet.DecodeYAML(stream)
	fleettest.Must(t, err)
	indexed := map[string]map[string]any{}
	for _, object := range objects {
		annotations := object.GetAnnotations()
		if delete(annotations, "helm.sh/resource-policy"); len(annotations) == 0 {
			annotations = nil
		}
		if object.SetAnnotations(annotations); annotations["helm.sh/hook"] == "" {
			key := object.GetObjectKind().GroupVersionKind().Kind + " " + object.GetNamespace() + "/" + object.GetName()
			indexed[key] = object.(*unstructured.Unstructured).Object
		}
	}
	return indexed
}

func TestChartsPassLintAndEqualTheManifests(t *testing.T) {
	const podValues = `
image: {registry: registry.example.com/team/, tag: "1.20", pullSecrets: [pull]}
replicas: 3
resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
nodeSelector: {pool: system}
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
`
	// By default a chart must name the images that the same checkout builds.
	built, err := exec.Command("make", "--silent", "--no-print-directory", "-C", inCheckout(), "print-VERSION").Output()
	fleettest.Must(t, err)
	plain, custom := manifests.Pods{Tag: strings.TrimSpace(string(built))}, manifests.Pods{
		Registry: "registry.example.com/team/", Tag: "1.20", PullSecrets: []string{"pull"}, Replicas: 3,
		Resources: &corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")},
			Limits:   corev1.ResourceList{"memory": resource.MustParse("2Gi")},
		},
		NodeSelector: map[string]string{"pool": "system"},
		Tolerations:  []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}},
	}
	for name, test := range map[string]struct {
		chart, values string
		want          manifests.Objects
	}{
		"hub": {"hub", "", manifests.Hub{Namespace: "somewhere", Pods: plain}.Objects()},
		"hub with Cluster API": {
			"hub", podValues + "clusterAPI: {enabled: true}", manifests.Hub{Namespace: "somewhere", Pods: custom, ClusterAPI: true}.Objects(),
		},
		"hub with Traffic Manager": {
			"hub", "trafficManager: {enabled: true, cloud: AzureChinaCloud, subscriptionID: s, tenantID: t, clientID: c}",
			append(manifests.Hub{Namespace: "somewhere", Pods: plain}.Objects(), manifests.TrafficManager{
				Namespace: "somewhere", Pods: plain,
				Identity: manifests.WorkloadIdentity{Cloud: "AzureChinaCloud", SubscriptionID: "s", TenantID: "t", ClientID: "c"},
			}.Objects()...),
		},
		"hub with Traffic Manager and a Secret": {
			"hub", podValues + "trafficManager: {enabled: true, cloudConfigSecret: azure}",
			append(manifests.Hub{Namespace: "somewhere", Pods: custom}.Objects(),
				manifests.TrafficManager{Namespace: "somewhere", Pods: custom, CloudConfigSecret: "azure"}.Objects()...),
		},
		"member with off unquoted": {"member", "memberName: a\nclustersetDNS: {mode: off}",
			manifests.Member{Name: "a", Namespace: "somewhere", Pods: plain, StandardAPI: true, RenewToken: true}.Objects()},
		"member with workload identity and DNS": {"member", podValues + `
memberName: 7
defaultEndpoints: nodes
clustersetDNS: {mode: forward, image: "dns:1"}
memberNetArgs: [-v=1]
mcsArgs: ["--public-load-balancer-namespaces=*"]
cloudConfig:
  {cloud: AzureChinaCloud, subscriptionId: s, resourceGroup: g, location: l, vnetName: v, tenantId: t, aadClientId: c,
   tagsMap: {team: "R&D <x>"}, virtualNetworks: [` +
			`{id: /subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/other, securityGroups: []}]}`,
			manifests.Member{
				Name: "7", Namespace: "somewhere", Pods: custom, StandardAPI: true, RenewToken: true, ExportNodes: true,
				DNS:           manifests.DNS{Mode: "forward", Image: "dns:1"},
				MemberNetArgs: []string{"-v=1"}, MCSArgs: []string{"--public-load-balancer-namespaces=*"},
				CloudConfig: &cloudconfig.Settings{
					Cloud: "AzureChinaCloud", SubscriptionID: "s", ResourceGroup: "g", Location: "l", VNetName: "v", TenantID: "t", ClientID: "c",
					Tags: map[string]string{"team": "R&D <x>"},
					VirtualNetworks: []cloudconfig.VirtualNetwork{
						{ID: cloudconfig.NetworkID("s", "g", "virtualNetworks", "other"), SecurityGroups: []string{}},
					},
				},
			}.Objects()},
		"member with a managed identity and nothing else": {"member", `
memberName: a
standardAPI: {enabled: false}
hub: {renewToken: false}
cloudConfig: {subscriptionId: s, resourceGroup: g, location: l, vnetName: v, useManagedIdentityExtension: true, aadClientId: c}`,
			manifests.Member{Name: "a", Namespace: "somewhere", Pods: plain, CloudConfig: &cloudconfig.Settings{
				SubscriptionID: "s", ResourceGroup: "g", Location: "l", VNetName: "v", ManagedIdentity: true, ClientID: "c",
			}}.Objects()},
	} {
		t.Run(name, func(t *testing.T) {
			chart := inCheckout("charts", "fleetnet-"+test.chart)
			_, err := helmWithValues(t, test.values, "lint", "--strict", chart)
			fleettest.Must(t, err)
			rendered, err := helmWithValues(t, test.values, "template", chart)
			fleettest.Must(t, err)
			if diff := cmp.Diff(byName(t, test.want.YAML()), byName(t, []byte(rendered))); diff != "" {
				t.Errorf("(-manifests +chart):\n%s", diff)
			}
		})
	}
}

func TestTheMemberChartNamesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"":                                         "set memberName",
		"memberName: West_1":                       "set memberName",
		"memberName: a\ndefaultEndpoints: node":    "defaultEndpoints",
		"memberName: a\nreplica: 1":                "replica",
		"memberName: a\ncloudConfig: {x: y}":       "cloudConfig.subscriptionId is required",
		"memberName: a\nclustersetDNS: {mode: on}": "mode",
		"memberName: a\ncloudConfig: {AADClientSecret: s}":                          "set cloudConfigSecret",
		"memberName: a\nclustersetDNS: {mode: auto}\nstandardAPI: {enabled: false}": "needs standardAPI",
	} {
		_, err := helmWithValues(t, values, "template", inCheckout("charts", "fleetnet-member"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q: got %v, want an error with %q", values, err, want)
		}
	}
}

func TestTheHubChartWantsOneIdentityForTrafficManager(t *testing.T) {
	for values, want := range map[string]string{
		"subscriptionID: s, tenantID: t":    "needs an Azure identity",
		"clientID: c, cloudConfigSecret: s": "set either",
		"cloud: Azure China":                "AzureChinaCloud",
	} {
		_, err := helmWithValues(t, "trafficManager: {enabled: true, "+values+"}", "template", inCheckout("charts", "fleetnet-hub"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q: got %v, want an error with %q", values, err, want)
		}
	}
}

func TestClusterctlFillsInTheReleasesTrafficManager(t *testing.T) {
	folder, err := repository()
	fleettest.Must(t, err)
	got := mustClusterctl(t, fleet.Hub, []string{"AZURE_SUBSCRIPTION_ID=s", "AZURE_TENANT_ID=t", "FLEETNET_TRAFFIC_MANAGER_CLIENT_ID=c"},
		"generate", "yaml", "--from", filepath.Join(folder, "addon-fleetnet", release, "traffic-manager.yaml"))
	want := manifests.TrafficManager{
		Namespace: manifests.HubNamespace, Identity: manifests.WorkloadIdentity{SubscriptionID: "s", TenantID: "t", ClientID: "c"},
		Args: []string{"--public-ip-resource-groups=*"},
		Pods: manifests.Pods{
			Tag: release, Tolerations: []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}},
		},
	}
	if diff := cmp.Diff(byName(t, want.Objects().YAML()), byName(t, []byte(got))); diff != "" {
		t.Errorf("(-manifests +clusterctl):\n%s", diff)
	}
}
