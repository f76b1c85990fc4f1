package manifests

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
)

// annotationAzureIdentity replaces the pods when the identity changes, since they read the cloud config once.
// It is no hash, because the provider's variables are filled in later.
const annotationAzureIdentity = "networking.fleet.azure.com/azure-identity"

// TrafficManager is what a hub needs for Traffic Manager, beside [Hub]. Without it the hub has neither
// of the two kinds, so that nobody creates an object that nothing would serve.
type TrafficManager struct {
	Namespace string
	Pods      Pods
	// CloudConfigSecret holds an azure.json. Without it, the program signs in as Identity.
	CloudConfigSecret string
	Identity          WorkloadIdentity
	// Args are further flags.
	Args []string
}

// WorkloadIdentity is an Azure identity that trusts a service account's token.
type WorkloadIdentity struct {
	Cloud, SubscriptionID, TenantID, ClientID string
	// audience defaults to the cloud's.
	audience string
}

// Objects returns everything but the namespace.
func (t TrafficManager) Objects() Objects {
	w := workload{
		Pods: t.Pods, namespace: t.Namespace, program: "traffic-manager", image: "hub-net", command: []string{"traffic-manager"},
		args: []string{"--cloud-config=" + path.Join(cloudConfigFolder, CloudConfigKey)}, clusterRules: Rules("traffic-manager"),
	}
	w.args = append(w.args, t.Args...)
	var objects []runtime.Object
	if t.CloudConfigSecret != "" {
		w.mount("cloud-config", cloudConfigFolder, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: t.CloudConfigSecret}})
	} else {
		objects = append(objects, t.Identity.addTo(&w))
	}
	return append(CRDs("traffic-manager"), objectsOf(append(objects, w.objects()...)...)...)
}

// addTo mounts the identity's cloud config and token, and returns the ConfigMap.
func (id WorkloadIdentity) addTo(w *workload) *corev1.ConfigMap {
	cloud := cmp.Or(id.Cloud, "AzurePublicCloud")
	config := &corev1.ConfigMap{ObjectMeta: w.meta(), Data: map[string]string{CloudConfigKey: string(must(json.Marshal(map[string]any{
		"cloud": cloud, "subscriptionId": id.SubscriptionID, "tenantId": id.TenantID, "aadClientId": id.ClientID,
		"useFederatedWorkloadIdentityExtension": true, "aadFederatedTokenFile": azureTokenFile,
	})))}}
	identity := strings.Join([]string{cloud, id.SubscriptionID, id.TenantID, id.ClientID}, "/")
	w.podAnnotations = map[string]string{annotationAzureIdentity: identity}
	w.mount("cloud-config", cloudConfigFolder, corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: config.Name}},
	})
	w.mountAzureToken(cmp.Or(id.audience, tokenAudience(&cloudconfig.Settings{Cloud: cloud})))
	return config
}

// TrafficManagerComponents returns what adds Traffic Manager to the provider, for "clusterctl generate yaml". clusterctl
// has no optional components, and an upgrade deletes whatever has the provider's label, so these stand apart and lack it.
func TrafficManagerComponents(version string) Objects {
	args := []string{"--public-ip-resource-groups=${FLEETNET_PUBLIC_IP_RESOURCE_GROUPS:=*}"}
	return TrafficManager{Namespace: HubNamespace, Pods: providerPods(version), Args: args, Identity: WorkloadIdentity{
		Cloud: "${AZURE_ENVIRONMENT:=AzurePublicCloud}", SubscriptionID: "${AZURE_SUBSCRIPTION_ID}", TenantID: "${AZURE_TENANT_ID}",
		ClientID: "${FLEETNET_TRAFFIC_MANAGER_CLIENT_ID}", audience: "${FLEETNET_TOKEN_AUDIENCE:=api://AzureADTokenExchange}",
	}}.Objects()
}
