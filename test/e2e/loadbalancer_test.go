package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestTheLoadBalancerReachesPodsInBothClusters(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	azure := openAzure(t)
	namespace := fleettest.Namespace(t, first, second)
	// One cluster exports with each API.
	first.exportWeb(t, namespace, podPort)
	fleettest.Ensure(t, second,
		second.webDeployment(namespace, podPort), webService(namespace, podPort), localfleet.ServiceExport(namespace, "web"))

	service := localfleet.MultiClusterService(namespace, "web")
	service.Annotations = map[string]string{netv1alpha1.AnnotationLoadBalancerTier: "Global"}
	fleettest.Ensure(t, first, service)

	// The Global tier sends each client to its nearest region.
	for region, want := range map[string]string{"westeurope": first.Name, "eastus2": second.Name} {
		eventually(t, func() error {
			if err := first.Get(t.Context(), client.ObjectKeyFromObject(service), service); err != nil {
				return err
			}
			ingress := service.Status.LoadBalancer.Ingress
			if len(ingress) == 0 {
				return fmt.Errorf("no address yet: %v", service.Status.Conditions)
			}
			return answersAre(azure.HTTPClient(fakeazure.Source{Region: region}), ingress[0].IP, servicePort, want)
		})
	}

	fleettest.Delete(t, first, service)
	eventually(t, func() error {
		frontends, err := azure.Frontends(t.Context())
		// Other tests' load balancers serve other ports.
		isThisTests := func(f fakeazure.Frontend) bool { return strings.HasSuffix(f.Address, ":"+strconv.Itoa(servicePort)) }
		if err == nil && slices.ContainsFunc(frontends, isThisTests) {
			return fmt.Errorf("frontends remain: %v", frontends)
		}
		return err
	})
}

func TestTheNodePortReachesRemotePodsInNodeMode(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	namespace := fleettest.Namespace(t, first, second)
	first.exportWeb(t, namespace, podPort)
	service := localfleet.MultiClusterService(namespace, "web")
	service.Annotations = map[string]string{netv1alpha1.AnnotationLoadBalancerMode: "node"}
	fleettest.Ensure(t, second, service)

	nodes := &corev1.NodeList{}
	fleettest.Must(t, second.List(t.Context(), nodes))
	direct := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	awaitNodePort := func(want ...string) {
		t.Helper()
		eventually(t, func() error {
			derived := &corev1.ServiceList{}
			ofImport := client.MatchingLabels{netv1alpha1.LabelImport: "web"}
			if err := second.List(t.Context(), derived, client.InNamespace(namespace), ofImport); err != nil {
				return err
			}
			if len(derived.Items) != 1 || derived.Items[0].Spec.Type != corev1.ServiceTypeLoadBalancer {
				return errors.New("there is no derived Service of type LoadBalancer")
			}
			return answersAre(direct, nodes.Items[0].Status.Addresses[0].Address, derived.Items[0].Spec.Ports[0].NodePort, want...)
		})
	}
	awaitNodePort(first.Name)

	second.exportWeb(t, namespace, 9090)
	awaitNodePort(first.Name, second.Name)
}

// answersAre makes 20 requests, which must all succeed and give exactly the wanted answers.
func answersAre(httpClient *http.Client, ip string, port int32, want ...string) error {
	var answers []string
	for range 20 {
		response, err := httpClient.Get("http://" + net.JoinHostPort(ip, strconv.Itoa(int(port))))
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		answers = append(answers, strings.TrimSpace(string(body)))
	}
	return sameSet(answers, want...)
}
