package migration_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
)

const (
	providerFinalizer = "service.kubernetes.io/load-balancer-cleanup"
	tagService        = "k8s-azure-service"
)

// cloudProvider stands in for Azure's cloud provider, as far as addresses go. It holds each public IP in the cluster's
// load balancer in the fake Azure, and deletes it with the Service that its tag names. It carries no traffic.
type cloudProvider struct {
	cluster *localfleet.Cluster
	// group is the node resource group.
	group string
	// frontends has the name of each Service's public IP.
	frontends    map[client.ObjectKey]string
	privateCount int
}

type publicIP struct {
	Location   string            `json:"location"`
	SKU        map[string]string `json:"sku"`
	Tags       map[string]string `json:"tags"`
	Properties struct {
		Address    string            `json:"ipAddress,omitempty"`
		Allocation string            `json:"publicIPAllocationMethod"`
		DNS        map[string]string `json:"dnsSettings,omitempty"`
	} `json:"properties"`
}

func (p *cloudProvider) id(kind, name string) string {
	return fakeazure.ResourceID(fakeazure.Subscription, p.group, kind, name)
}

func (p *cloudProvider) sync(ctx context.Context) error {
	var services corev1.ServiceList
	if err := p.cluster.List(ctx, &services); err != nil {
		return err
	}
	var errs []error
	for _, service := range services.Items {
		wanted := service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
		if wanted && len(service.Status.LoadBalancer.Ingress) == 0 {
			errs = append(errs, p.serve(ctx, &service))
		} else if !wanted && controllerutil.ContainsFinalizer(&service, providerFinalizer) {
			errs = append(errs, p.remove(ctx, &service))
		}
	}
	return errors.Join(errs...)
}

func (p *cloudProvider) serve(ctx context.Context, service *corev1.Service) (err error) {
	if controllerutil.AddFinalizer(service, providerFinalizer) {
		if err := p.cluster.Update(ctx, service); err != nil {
			return err
		}
	}
	var address string
	if service.Annotations["service.beta.kubernetes.io/azure-load-balancer-internal"] == "true" {
		p.privateCount++
		address = fmt.Sprintf("10.1.200.%d", p.privateCount)
	} else if address, err = p.attachIP(ctx, service); err != nil {
		return err
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
	return p.cluster.Status().Update(ctx, service)
}

func (p *cloudProvider) attachIP(ctx context.Context, service *corev1.Service) (address string, _ error) {
	key, name := client.ObjectKeyFromObject(service), service.Annotations["service.beta.kubernetes.io/azure-pip-name"]
	ip := publicIP{Location: "westeurope", SKU: map[string]string{"name": "Standard"}}
	if name == "" {
		name = "kubernetes-a" + strings.ReplaceAll(string(service.UID), "-", "")
		ip.Tags, ip.Properties.Allocation = map[string]string{tagService: key.String(), "k8s-azure-cluster-name": "kubernetes"}, "Static"
		if label := service.Annotations["service.beta.kubernetes.io/azure-dns-label-name"]; label != "" {
			ip.Properties.DNS = map[string]string{"domainNameLabel": label}
		}
		if err := fleet.Azure.Put(ctx, p.id("publicIPAddresses", name), ip); err != nil {
			return "", err
		}
	}
	if err := p.setFrontend(ctx, key, name); err != nil {
		return "", err
	}
	err := fleet.Azure.Get(ctx, p.id("publicIPAddresses", name), &ip)
	return ip.Properties.Address, err
}

func (p *cloudProvider) remove(ctx context.Context, service *corev1.Service) error {
	key := client.ObjectKeyFromObject(service)
	if name := p.frontends[key]; name != "" {
		var ip publicIP
		if err := errors.Join(fleet.Azure.Get(ctx, p.id("publicIPAddresses", name), &ip), p.setFrontend(ctx, key, "")); err != nil {
			return err
		}
		if ip.Tags[tagService] == key.String() {
			if err := fleet.Azure.Delete(ctx, p.id("publicIPAddresses", name)); err != nil {
				return err
			}
		}
	}
	controllerutil.RemoveFinalizer(service, providerFinalizer)
	return p.cluster.Update(ctx, service)
}

// setFrontend removes a Service's frontend if the IP's name is empty. The fake refuses an IP that is in use.
func (p *cloudProvider) setFrontend(ctx context.Context, service client.ObjectKey, ipName string) error {
	wanted := maps.Clone(p.frontends)
	if wanted[service] = ipName; ipName == "" {
		delete(wanted, service)
	}
	frontends := []any{}
	for key, name := range wanted {
		frontends = append(frontends, map[string]any{
			"name":       key.Namespace + "-" + key.Name,
			"properties": map[string]any{"publicIPAddress": map[string]string{"id": p.id("publicIPAddresses", name)}},
		})
	}
	err := fleet.Azure.Put(ctx, p.id("loadBalancers", "kubernetes"), map[string]any{
		"location": "westeurope", "sku": map[string]string{"name": "Standard"},
		"properties": map[string]any{"frontendIPConfigurations": frontends},
	})
	if err == nil {
		p.frontends = wanted
	}
	return err
}

// nameOfIP returns "" if the node resource group has no public IP with the address.
func (p *cloudProvider) nameOfIP(ctx context.Context, address string) (string, error) {
	resources, err := fleet.Azure.Resources(ctx)
	i := slices.IndexFunc(resources, func(resource fakeazure.Resource) bool {
		var ip publicIP
		return resource.ID == p.id("publicIPAddresses", resource.Name) &&
			json.Unmarshal(resource.JSON, &ip) == nil && ip.Properties.Address == address
	})
	if i < 0 {
		return "", err
	}
	return resources[i].Name, nil
}

func (p *cloudProvider) removeTags(ctx context.Context, ipName string, tags []string) error {
	var ip publicIP
	if err := fleet.Azure.Get(ctx, p.id("publicIPAddresses", ipName), &ip); err != nil {
		return err
	}
	for _, tag := range tags {
		if ip.Tags[tag] == "" {
			return fmt.Errorf("%s has no tag %s", ipName, tag)
		}
		delete(ip.Tags, tag)
	}
	return fleet.Azure.Put(ctx, p.id("publicIPAddresses", ipName), ip)
}
