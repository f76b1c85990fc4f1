package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestAClientOfThePlainNameLosesNoCallWhileItsBackendMovesAndReturns(t *testing.T) {
	t.Parallel()
	g := openGuide(t, "move-a-service.md")
	const url = "http://hello/"
	g.deploy(g.west, "hello")
	loop := callLoop{g.west.startCaller(t, g.namespace)}
	loop.awaitAnswers(t, url, g.west.Name)
	loop.start(t, url)

	g.runThrough("fleetnet import")
	loop.awaitAnswers(t, url, g.west.Name, g.east.Name)
	g.runThrough("--replicas 0")
	g.awaitNoPods(g.west)
	loop.awaitAnswers(t, url, g.east.Name)

	g.runThrough("unexport")
	g.awaitNoPods(g.east)
	loop.awaitAnswers(t, url, g.west.Name)
	requireNoFailure(t, "by name", loop.stop(t), g.west.Name, g.east.Name)
}

func requireNoFailure(t *testing.T, how string, answers []string, want ...string) {
	t.Helper()
	t.Logf("%d calls %s: %v", len(answers), how, tally(answers))
	if err := sameSet(answers, want...); err != nil {
		t.Errorf("a call %s failed, or a cluster never answered: %v", how, err)
	}
}

func tally(answers []string) map[string]int {
	counts := map[string]int{}
	for _, answer := range answers {
		counts[answer]++
	}
	return counts
}

// The canary uses the gateway that the first guide sets up.
func TestARealGatewayRoutesToPodsInAnyCluster(t *testing.T) {
	t.Parallel()
	west, east := clusters(t)
	for _, c := range []cluster{west, east} {
		_, err := c.kubectl(t.Context(), "apply", "--server-side", "-f", filepath.Join(assetsDir, "gateway-api"))
		fleettest.Must(t, err)
		_, err = c.kubectl(t.Context(), "wait", "--for=condition=Established", "crd/gatewayclasses.gateway.networking.k8s.io")
		fleettest.Must(t, err)
	}
	if t.Run("behind one address by host and path", testMultiClusterIngress) {
		t.Run("in the shares that an HTTPRoute gives", testCanary)
	}
}

func testMultiClusterIngress(t *testing.T) {
	g := openGuide(t, "multi-cluster-ingress.md")
	g.deploy(g.west, "hello")
	g.deploy(g.east, "api")
	g.run("kubectl fleetnet export hello -n demo --context west; kubectl fleetnet export api -n demo --context east")
	g.runThrough("get multiclusterservice")
	address := g.west.awaitAddress(t, "gateway", "traefik")

	// Each region's clients reach that region's gateway, which has the pods of only one of the two applications.
	for _, region := range []string{"westeurope", "eastus2"} {
		from := openAzure(t).HTTPClient(fakeazure.Source{Region: region})
		for route, want := range map[string]string{
			"hello.example.com/": g.west.Name, "hello.example.com/api/": g.east.Name, "api.example.com/": g.east.Name,
		} {
			eventually(t, func() error { return sameSet(request(t.Context(), from, address, route, 20), want) })
		}
	}
	g.run("kubectl --context west delete -f examples/gateway/load-balancer.yaml; " +
		"for c in west east; do kubectl --context $c -n demo delete ingress demo; done")
}

func testCanary(t *testing.T) {
	g := openGuide(t, "canary.md")
	if g.west.isOnOverlay(t) {
		t.Skip("needs a route to the gateway's pod")
	}
	g.deploy(g.west, "hello")
	g.deploy(g.east, "hello")
	g.runThrough("canary.yaml")
	var gateways corev1.PodList
	fleettest.Must(t, g.west.List(t.Context(), &gateways, client.InNamespace("gateway")))
	direct, gateway := &http.Client{Transport: &http.Transport{}}, gateways.Items[0].Status.PodIP+":8000"
	answers := func(count int) []string {
		return request(t.Context(), direct, gateway, "canary.example.com/", count)
	}
	eventually(t, func() error { return sameSet(answers(30), g.west.Name, g.east.Name) })

	const total = 2000
	all := answers(total)
	requireNoFailure(t, "through the HTTPRoute", all, g.west.Name, g.east.Name)
	if percent := 100 * float64(tally(all)[g.west.Name]) / total; percent < 87 || percent > 93 {
		t.Errorf("the cluster with the weight 90 got %.1f%% of the requests", percent)
	}

	g.runThrough("patch httproute")
	eventually(t, func() error { return sameSet(answers(30), g.east.Name) })
	g.run("kubectl --context west delete -f examples/gateway/canary.yaml")
}

func openAzure(t *testing.T) *fakeazure.Client {
	t.Helper()
	azure, err := fakeazure.Open(filepath.Join(fleetDir, "state", "azure"))
	fleettest.Must(t, err)
	return azure
}

// awaitAddress returns the first address of a MultiClusterService, once that is ready.
func (c cluster) awaitAddress(t *testing.T, namespace, name string) string {
	t.Helper()
	_, err := c.kubectl(t.Context(), "--namespace", namespace, "wait", "multiclusterservice", name, "--for=condition=Ready", "--timeout=3m")
	fleettest.Must(t, err)
	var service netv1alpha1.MultiClusterService
	fleettest.Must(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &service))
	return service.Status.LoadBalancer.Ingress[0].IP
}

// request asks an address for HOST/PATH so many times, and returns each answer or error.
func request(ctx context.Context, from *http.Client, address, route string, count int) (answers []string) {
	defer from.CloseIdleConnections()
	host, path, _ := strings.Cut(route, "/")
	get := func() (string, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/"+path, nil)
		if err != nil {
			return "", err
		}
		req.Host = host
		response, err := from.Do(req)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(response.Body)
		return strings.TrimSpace(string(body)), errors.Join(err, response.Body.Close())
	}
	for range count {
		answer, err := get()
		if err != nil {
			answer = fmt.Sprint("failed: ", err)
		}
		answers = append(answers, answer)
	}
	return answers
}
