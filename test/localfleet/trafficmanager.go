package localfleet

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/trafficmanager"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

// deployTrafficManager gives the first hub the program, and an identity in the fake with the shipped role.
func (f *Fleet) deployTrafficManager(ctx context.Context) error {
	roles, err := f.roles("azure-role-traffic-manager.json")
	if err != nil {
		return err
	}
	config, err := f.Azure.WriteCloudConfig(ctx, f.Hub.path("traffic-manager-azure"), fakeazure.CloudConfigOptions{
		VNet: "vnet-a", Roles: roles, Extra: map[string]any{"resourceGroup": "", "location": "", "vnetName": ""},
	})
	if err != nil {
		return fmt.Errorf("writing the cloud config of the hub: %w", err)
	}
	p := &program{
		binary: TrafficManager, cluster: f.Hub, role: string(TrafficManager), env: config.Env,
		args: []string{string(TrafficManager), "--cloud-config=" + config.Path},
	}
	if f.options.ClusterAPI {
		p.namespace = manifests.HubNamespace
	}
	f.binaries[TrafficManager], f.TrafficManagerClientID = f.binaries[HubNet], config.ClientID
	f.TrafficManager, err = f.deploy(f.Hub.Name+"-traffic-manager", p)
	return err
}

// installTrafficManager does nothing for a cluster that does not run the program.
func (f *Fleet) installTrafficManager(ctx context.Context, cluster *Cluster) error {
	if cluster != f.Hub || f.TrafficManager == nil {
		return nil
	}
	objects := manifests.CRDs("traffic-manager")
	if f.options.ClusterAPI {
		objects = manifests.TrafficManager{Namespace: manifests.HubNamespace, Pods: manifests.Pods{Tag: "local"}}.Objects()
	}
	return cluster.EnsureYAML(ctx, objects.YAML())
}

// PublicIP is the address that ProvideLoadBalancer gave a Service.
type PublicIP struct {
	ID, Address string
	// Pod answers there, on the Service's first port.
	Pod *Pod
}

// ProvideLoadBalancer does for a Service of type LoadBalancer what Azure's cloud provider would. It makes a public IP beside the
// nodes, or updates it, with the DNS label of the Service's annotation, and puts the address into the Service's status.
func (m *Member) ProvideLoadBalancer(ctx context.Context, service *corev1.Service) (ip PublicIP, err error) {
	if m.fleet.Azure == nil {
		return ip, errors.New("a public IP needs the fake Azure")
	}
	key, azure := client.ObjectKeyFromObject(service), m.fleet.Azure
	ip.ID = fakeazure.ResourceID(fakeazure.Subscription, m.Nodes().Group, "publicIPAddresses", "kubernetes-"+key.Namespace+"-"+key.Name)
	properties := map[string]any{"publicIPAllocationMethod": "Static"}
	if label := service.Annotations[trafficmanager.AnnotationDNSLabel]; label != "" {
		properties["dnsSettings"] = map[string]string{"domainNameLabel": label}
	}
	var made struct{ Properties struct{ IPAddress string } }
	if err := errors.Join(azure.Put(ctx, ip.ID, map[string]any{
		"location": m.Region, "sku": map[string]string{"name": "Standard"}, "properties": properties,
		"tags": map[string]string{"k8s-azure-service": key.String()},
	}), azure.Get(ctx, ip.ID, &made)); err != nil {
		return ip, err
	}
	ip.Address = made.Properties.IPAddress
	if ip.Pod, err = m.StartPodAt(ctx, ip.Address, service.Spec.Ports[0].Port); err != nil {
		return ip, err
	}
	unset := &corev1.Service{ObjectMeta: objectMeta(key.Namespace, key.Name)}
	served := unset.DeepCopy()
	served.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip.Address}}
	return ip, m.Status().Patch(ctx, served, client.MergeFrom(unset))
}
