package migration_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// writeAzureProfile makes in Azure what Azure's controllers would have for the hub's two objects, with an endpoint for each member.
func (w *world) writeAzureProfile(t *testing.T) {
	profile, backend := list(t, w.hub, "TrafficManagerProfile")[0], list(t, w.hub, "TrafficManagerBackend")[0]
	var endpoints []string
	for _, m := range []*member{w.west, w.east} {
		service := &corev1.Service{}
		fleettest.Eventually(t, func() error {
			err := m.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: "web"}, service)
			if err == nil && len(service.Status.LoadBalancer.Ingress) == 0 {
				return errors.New("the exported Service has no address")
			}
			return err
		})
		ip, err := m.provider.nameOfIP(t.Context(), service.Status.LoadBalancer.Ingress[0].IP)
		fleettest.Must(t, err)
		endpoints = append(endpoints, fmt.Sprintf(`{"name": "fleet-%s#web#%s", "type": "Microsoft.Network/trafficManagerProfiles/azureEndpoints",
			"properties": {"targetResourceId": %q, "weight": 50}}`, backend.GetUID(), m.Name, m.provider.id("publicIPAddresses", ip)))
	}
	fleettest.Must(t, fleet.Azure.Apply(t.Context(), fakeazure.Seed{Groups: []string{fakeazure.GroupID(fakeazure.Subscription, "fleet")}}))
	id := fakeazure.ResourceID(fakeazure.Subscription, "fleet", "trafficManagerProfiles", "fleet-"+string(profile.GetUID()))
	fleettest.Must(t, fleet.Azure.Put(t.Context(), id, json.RawMessage(`{"location": "global",
		"tags": {"networking.fleet.azure.com.trafficManagerProfile": "shop/shop", "team": "shop"},
		"properties": {"trafficRoutingMethod": "Weighted", "dnsConfig": {"relativeName": "shop-shop", "ttl": 60},
			"monitorConfig": {"protocol": "HTTP", "port": 80, "path": "/"}, "endpoints": [`+strings.Join(endpoints, ",")+`]}}`)))
}

// adoptTrafficManager shows that the name resolved throughout, since nothing was written. East has no cloud config.
func (j *journey) adoptTrafficManager(t *testing.T) {
	awaitWeights := func(want map[string]int64) {
		t.Helper()
		fleettest.Eventually(t, func() error {
			backend, got := &netv1beta1.TrafficManagerBackend{}, map[string]int64{}
			fleettest.Must(t, j.hub.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: "web"}, backend))
			for _, endpoint := range backend.Status.Endpoints {
				if !endpoint.Disabled {
					got[endpoint.From.Cluster] = endpoint.Weight
				}
			}
			if !maps.Equal(got, want) || !meta.IsStatusConditionTrue(backend.Status.Conditions, netv1beta1.ConditionAccepted) {
				return fmt.Errorf("the backend has the status %+v, want it accepted with %v", backend.Status, want)
			}
			return nil
		})
	}
	awaitWeights(map[string]int64{"west": 50, "east": 50})
	requests, err := fleet.Azure.Requests(t.Context())
	fleettest.Must(t, err)
	for _, request := range requests {
		if request.IsWrite() && strings.Contains(strings.ToLower(request.Path), "trafficmanager") {
			t.Errorf("taking over wrote to Azure: %s %s", request.Method, request.Path)
		}
	}
	if _, err := fleet.Azure.Lookup(t.Context(), "shop-shop.trafficmanager.net", 1); err != nil {
		t.Error(err)
	}

	setWeight := func(value string) {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, netv1alpha1.AnnotationWeight, value)
		fleettest.Must(t, j.east.Patch(t.Context(), localfleet.ServiceExport("shop", "web"), client.RawPatch(types.MergePatchType, patch)))
	}
	setWeight(`"3"`)
	awaitWeights(map[string]int64{"west": 25, "east": 75})
	setWeight(`"0"`)
	awaitWeights(map[string]int64{"west": 100})
	setWeight("null")
	awaitWeights(map[string]int64{"west": 50, "east": 50})
}
