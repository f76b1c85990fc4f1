//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
)

const (
	hubNamespace    = "fleetnet-system"
	memberNamespace = "fleet-system"
)

// installProduct installs the hub and the first member with the Helm charts, and
// has the provider install the second. It returns once a call by name would work.
func (o options) installProduct(ctx context.Context) error {
	hub, second := clusters[0], clusters[1]
	err := hub.kubectl(ctx, "apply", "--server-side", "--filename", filepath.Join(o.assets, "cluster-crd.yaml"))
	if err != nil {
		return err
	}
	err = o.helmInstall(ctx, hub, "fleetnet-hub", hubNamespace, "address.server="+hub.server(), "clusterAPI.enabled=true")
	if err != nil {
		return err
	}
	if err := o.joinByProvider(ctx, hub, second); err != nil {
		return err
	}
	if err := o.joinByChart(ctx, hub, hub); err != nil {
		return err
	}
	return eachCluster(ctx, func(ctx context.Context, c cluster) error {
		if err := o.awaitZone(ctx, c); err != nil {
			return err
		}
		return o.awaitDeployment(ctx, c, memberNamespace, "fleetnet-mcs")
	})
}

func (o options) helmInstall(ctx context.Context, c cluster, chart, namespace string, values ...string) error {
	argv := []string{"helm", "--kube-context", c.Name, "install", chart, filepath.Join(o.assets, "charts", chart),
		"--namespace", namespace, "--create-namespace", "--set", "replicas=1", "--set-string", "image.tag=" + o.version}
	for _, value := range values {
		argv = append(argv, "--set", value)
	}
	return quietly(ctx, nil, argv...)
}

// joinByProvider stands in for Cluster API's own controllers: it writes the Cluster as they would leave it.
func (o options) joinByProvider(ctx context.Context, hub, member cluster) error {
	kubeconfig := o.path("state", member.Name, "kubeconfig")
	err := hub.kubectl(ctx, "create", "secret", "generic", member.Name+"-kubeconfig", "--from-file=value="+kubeconfig)
	if err != nil {
		return err
	}
	if err := hub.kubectl(ctx, "label", "secret", member.Name+"-kubeconfig", "cluster.x-k8s.io/cluster-name="+member.Name); err != nil {
		return err
	}
	applyMember := func(ctx context.Context) error { return o.apply(ctx, hub, member, "provider-member.yaml") }
	if err := await(ctx, "the provider's CRDs", applyMember); err != nil {
		return err
	}
	provisioned := `{"status":{"initialization":{"infrastructureProvisioned":true,"controlPlaneInitialized":true}}}`
	if err := hub.kubectl(ctx, "patch", "cluster", member.Name, "--subresource=status", "--type=merge", "--patch", provisioned); err != nil {
		return err
	}
	return hub.kubectl(ctx, "label", "cluster", member.Name, "fleet=nodefleet")
}

// joinByChart does what the hub chart's notes tell an administrator to do.
func (o options) joinByChart(ctx context.Context, hub, member cluster) error {
	hubClient, hubErr := o.clientset(hub)
	memberClient, memberErr := o.clientset(member)
	if err := errors.Join(hubErr, memberErr); err != nil {
		return err
	}
	if err := o.awaitDeployment(ctx, hub, hubNamespace, "fleetnet-membership"); err != nil {
		return err
	}
	applyMember := func(ctx context.Context) error { return o.apply(ctx, hub, member, "chart-member.yaml") }
	if err := await(ctx, "the InternalMemberCluster CRD", applyMember); err != nil {
		return err
	}
	var issued *corev1.Secret
	err := await(ctx, "the hub credential of "+member.Name, func(ctx context.Context) (err error) {
		issued, err = hubClient.CoreV1().Secrets("fleet-member-"+member.Name).Get(ctx, "fleetnet-hub", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return err
	}
	if err := member.kubectl(ctx, "create", "namespace", memberNamespace); err != nil {
		return err
	}
	credential := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: issued.Name}, Data: issued.Data}
	if _, err := memberClient.CoreV1().Secrets(memberNamespace).Create(ctx, credential, metav1.CreateOptions{}); err != nil {
		return err
	}

	cloudConfig, err := o.startAzure(ctx, member)
	if err != nil {
		return err
	}
	err = member.kubectl(ctx, "--namespace", memberNamespace, "create", "secret", "generic", "azure", "--from-file", cloudConfig)
	if err != nil {
		return err
	}
	return o.helmInstall(ctx, member, "fleetnet-member", memberNamespace,
		"memberName="+member.Name, "cloudConfigSecret=azure", "clustersetDNS.mode=auto")
}

// startAzure runs the fake Azure until the fleet ends, with a VNet for each
// cluster. It returns the folder with the cloud config of one of them.
func (o options) startAzure(ctx context.Context, user cluster) (string, error) {
	seed := fakeazure.Seed{Groups: []string{fakeazure.GroupID(fakeazure.Subscription, fakeazure.LoadBalancerGroup)}}
	for _, c := range clusters {
		space := pairOf("10.%d.0.0/16", "fd00:%d::/48", c.N)
		seed.VNets = append(seed.VNets, fakeazure.SeedVNet{
			Name: c.VNet, Region: c.Region, Ranges: []string{space.V4, space.V6},
			Subnets: []fakeazure.SeedSubnet{{Name: c.Name, Ranges: []string{c.Subnet().V4, c.Subnet().V6}, SecurityGroup: "nsg-" + c.Name}},
		})
	}
	seed.VNets[0].Peers = []string{clusters[1].VNet}
	azure, err := fakeazure.Start(fakeazure.Options{
		Listen:   net.JoinHostPort(user.Gateway().V4, "8443"),
		StateDir: o.path("state", "azure"),
		Seed:     seed,
		Dial:     (&net.Dialer{}).DialContext, // this process is in the router's namespace
	})
	if err != nil {
		return "", err
	}
	dir := o.path("state", user.Name, "cloud-config")
	_, err = azure.WriteCloudConfig(ctx, dir, fakeazure.CloudConfigOptions{
		VNet: user.VNet, Subnet: user.Name, SignIn: fakeazure.ClientSecret,
		Extra: map[string]any{"caFile": "/etc/fleetnet/azure/ca.pem"}, // where the chart mounts it
	})
	return dir, err
}

// awaitZone waits until a cluster's CoreDNS answers for clusterset.local.
func (o options) awaitZone(ctx context.Context, c cluster) error {
	clientset, err := o.clientset(c)
	if err != nil {
		return err
	}
	err = await(ctx, "the DNS set-up of "+c.Name, func(ctx context.Context) error {
		status, err := clientset.CoreV1().ConfigMaps(memberNamespace).Get(ctx, "fleetnet-dns-status", metav1.GetOptions{})
		if err == nil && status.Data["state"] != "Configured" {
			return errors.New(status.Data["message"])
		}
		return err
	})
	if err != nil {
		return err
	}
	round := 0
	return await(ctx, "CoreDNS of "+c.Name+" to load the zone", func(ctx context.Context) error {
		// A change to the pod makes the kubelet refresh its ConfigMaps now, not within a minute.
		round++
		refresh := fmt.Sprint("refresh=", round)
		err := c.kubectl(ctx, "--namespace=kube-system", "annotate", "pods", "--selector=k8s-app=kube-dns", "--overwrite", refresh)
		if err != nil {
			return err
		}
		return quietly(ctx, nil, "nsenter", "--net=/run/netns/"+c.Name,
			"nslookup", "-timeout=2", "-type=TXT", "dns-version.clusterset.local.", c.DNS())
	})
}
