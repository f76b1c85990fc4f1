package pipeline_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// sidecarsUse checks who picks the pod for a call from an Istio sidecar, by the rules in Istio's source: it ignores a
// Service that is exported to nobody, and a slice with the standard's service-name label.
func (s scene) sidecarsUse(m *localfleet.Member, want string) func() error {
	return func() error {
		got := "no endpoint"
		for _, slice := range s.slices(m) {
			if slice.Labels[discoveryv1.LabelServiceName] == s.derived(m).Name && slice.Labels[mcsv1beta1.LabelServiceName] == "" {
				got = "Istio"
			}
		}
		if s.derived(m).Annotations["networking.istio.io/exportTo"] == "~" {
			got = "kube-proxy"
		}
		if got != want {
			return fmt.Errorf("a sidecar uses %s, want %s", got, want)
		}
		return nil
	}
}

func TestIstioSidecarsReachBothKindsOfImport(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.run(s.a, s.service(), podA)
	s.export(s.a, nil)
	s.importInto(s.b)
	s.eventually(s.routes(s.b, 80, backendA), s.sidecarsUse(s.b, "Istio"))

	s.exportStandard(s.a, mcsv1beta1.ServiceExportSpec{})
	s.eventually(s.sidecarsUse(s.b, "kube-proxy"))

	fleettest.Delete(t, s.a, &mcsv1beta1.ServiceExport{ObjectMeta: s.meta()})
	s.eventually(s.sidecarsUse(s.b, "Istio"))
}

// What each gateway's source requires of the slices of a Service that it routes to.
var gatewayRules = map[string]func(*corev1.Service, discoveryv1.EndpointSlice) bool{
	"ingress-nginx finds slices by the Service's name": func(service *corev1.Service, slice discoveryv1.EndpointSlice) bool {
		return strings.HasPrefix(slice.Name, service.Name)
	},
	"ingress-nginx would use any port that a slice has": func(service *corev1.Service, slice discoveryv1.EndpointSlice) bool {
		return !slices.ContainsFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool { return *port.Name != service.Spec.Ports[0].Name })
	},
	"the standard's label misleads Istio and Envoy Gateway": func(_ *corev1.Service, slice discoveryv1.EndpointSlice) bool {
		return !metav1.HasLabel(slice.ObjectMeta, mcsv1beta1.LabelServiceName)
	},
	"Istio drops an endpoint whose Pod it cannot find": everyEndpoint(func(e discoveryv1.Endpoint) bool { return e.TargetRef == nil }),
	"Envoy Gateway and Traefik need all three conditions": everyEndpoint(func(e discoveryv1.Endpoint) bool {
		return e.Conditions.Ready != nil && e.Conditions.Serving != nil && e.Conditions.Terminating != nil
	}),
	"Envoy Gateway uses every address of an endpoint":     everyEndpoint(func(e discoveryv1.Endpoint) bool { return len(e.Addresses) == 1 }),
	"gateways that ignore ready would call a standby":     everyEndpoint(func(e discoveryv1.Endpoint) bool { return e.Addresses[0] != podC }),
	"another cluster's node name could be a local node's": everyEndpoint(func(e discoveryv1.Endpoint) bool { return e.NodeName == nil }),
}

func everyEndpoint(holds func(discoveryv1.Endpoint) bool) func(*corev1.Service, discoveryv1.EndpointSlice) bool {
	return func(_ *corev1.Service, slice discoveryv1.EndpointSlice) bool {
		return !slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return !holds(e) })
	}
}

func TestAFilledServicesSlicesAreWhatGatewaysRequire(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	exported := s.service(localfleet.Port("http", 80, 8080), localfleet.Port("admin", 90, 9090))
	pods := localfleet.EndpointSlice(exported, podA)
	pods.Endpoints[0] = discoveryv1.Endpoint{
		Addresses: []string{podA, "10.1.0.5"}, NodeName: new("node-1"), TargetRef: &corev1.ObjectReference{Kind: "Pod", Name: "web-1"},
	}
	fleettest.Ensure(t, s.a, exported, pods)
	s.exportStandard(s.a, mcsv1beta1.ServiceExportSpec{})
	s.run(s.c, exported.DeepCopy(), podC)
	s.export(s.c, map[string]string{"priority": "1"})

	service := s.selectorless(strings.Repeat("long-", 12)+"web", "web", "")
	fleettest.Ensure(t, s.b, service)
	s.eventually(s.reaches(s.b, service, 80, backendA), func() error {
		if hidden := len(s.slices(s.b)); hidden != 2 {
			return fmt.Errorf("the import has %d slices, want the standby's too", hidden)
		}
		return nil
	})
	for _, slice := range s.fillSlices(s.b, service.Name) {
		for rule, holds := range gatewayRules {
			if !holds(service, slice) {
				t.Errorf("%s, but the slice is %+v", rule, slice)
			}
		}
	}
}
