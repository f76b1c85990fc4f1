package e2e_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// Each of these tests needs a certain network, and skips itself on another. `make test-overlay` runs them all.

func (c cluster) nodes(t *testing.T) podnetwork.Nodes {
	t.Helper()
	nodes, err := podnetwork.ReadNodes(t.Context(), c)
	fleettest.Must(t, err)
	return nodes
}

func (c cluster) isOnOverlay(t *testing.T) bool {
	t.Helper()
	return c.nodes(t).Kind().IsOverlay()
}

func needOverlay(t *testing.T, clusters ...cluster) {
	t.Helper()
	for _, c := range clusters {
		if !c.isOnOverlay(t) {
			t.Skipf("needs %s on an overlay: run make test-overlay", c.Name)
		}
	}
}

// webPods returns the pods of web, including those that are stopping.
func (c cluster) webPods(t *testing.T, namespace string) []corev1.Pod {
	t.Helper()
	pods := &corev1.PodList{}
	fleettest.Must(t, c.List(t.Context(), pods, client.InNamespace(namespace), client.MatchingLabels(webLabels)))
	return pods.Items
}

// webOnNode has one pod, on the cluster's first or second node.
func (c cluster) webOnNode(t *testing.T, namespace, answer string, node int) *appsv1.Deployment {
	t.Helper()
	deployment := c.webDeployment(namespace, podPort)
	deployment.Spec.Template = webPod(answer, podPort)
	deployment.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: c.nodes(t)[node].Name}
	return deployment
}

func TestOverlayMembersCallEachOtherThroughARollingUpdate(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	needOverlay(t, second)
	for _, way := range []struct{ from, to cluster }{{first, second}, {second, first}} {
		t.Run(way.from.Name+" calls "+way.to.Name, func(t *testing.T) {
			t.Parallel()
			namespace := fleettest.Namespace(t, first, second)
			before, after := way.to.Name+"-old", way.to.Name+"-new"
			fleettest.Ensure(t, way.to, way.to.webOnNode(t, namespace, before, 0), webService(namespace, podPort), standardExport(namespace))
			ownName := webService(namespace, podPort)
			ownName.Spec.Selector, ownName.Annotations = nil, map[string]string{netv1alpha1.AnnotationImport: "web"}
			fleettest.Ensure(t, way.from, ownName)

			loop, urls := callLoop{way.from.startCaller(t, namespace)}, []string{webURL(namespace), urlOf("web", servicePort)}
			for _, url := range urls {
				loop.awaitAnswers(t, url, before)
			}
			loop.start(t, strings.Join(urls, " "))

			// Where there are two nodes the pod changes nodes, so that the exported address changes too.
			fleettest.Ensure(t, way.to, way.to.webOnNode(t, namespace, after, len(way.to.nodes(t))-1))
			loop.awaitAnswers(t, urls[0], after)
			eventually(t, func() error {
				if pods := way.to.webPods(t, namespace); len(pods) > 1 {
					return fmt.Errorf("%s still has %d pods", way.to.Name, len(pods))
				}
				return nil
			})
			loop.awaitAnswers(t, urls[1], after)
			requireNoFailure(t, "by both names", loop.stop(t), before, after)
		})
	}
}

func TestOverlayPodsSeeARemoteCallersNodeAndALocalCallerItself(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	needOverlay(t, first, second)
	namespace := fleettest.Namespace(t, first, second)
	deployment, service := first.webDeployment(namespace, podPort), webService(namespace, podPort)
	const echoCaller = `socat %s:%d,fork SYSTEM:'read line; echo $SOCAT_PEERADDR'`
	deployment.Spec.Template.Spec.Containers[0].Command = []string{
		"sh", "-c", fmt.Sprintf(echoCaller+" & exec "+echoCaller, "UDP4-RECVFROM", podPort, "TCP4-LISTEN", podPort),
	}
	udp := localfleet.Port("udp", servicePort, podPort)
	udp.Protocol = corev1.ProtocolUDP
	service.Spec.Ports = append(service.Spec.Ports, udp)
	fleettest.Ensure(t, first, deployment, service, standardExport(namespace))

	for _, c := range []cluster{first, second} {
		caller := c.startCaller(t, namespace)
		want := caller.pod(t).Status.HostIP
		if c.Name == first.Name {
			want = caller.pod(t).Status.PodIP
		}
		for _, protocol := range []string{"TCP4", "UDP4"} {
			eventually(t, func() error {
				seen, err := caller.shell(t.Context(), fmt.Sprintf("echo | timeout 5 socat -t 2 - %s:%s:%d", protocol, webName(namespace), servicePort))
				if err == nil && strings.TrimSpace(seen) != want {
					return fmt.Errorf("over %s, a caller in %s is seen as %q, want %s", protocol, c.Name, seen, want)
				}
				return err
			})
		}
	}
}

func (c caller) pod(t *testing.T) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	fleettest.Must(t, c.cluster.Get(t.Context(), client.ObjectKey{Namespace: c.namespace, Name: "caller"}, pod))
	return pod
}

func TestOverlayCallsNeverReachALocalPodThatHasARemotePodsAddress(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	needOverlay(t, first, second)
	namespace := fleettest.Namespace(t, first, second)
	fleettest.Ensure(t, second, second.webOnNode(t, namespace, "unrelated", 0))
	caller := second.startCaller(t, namespace)
	var address netip.Addr
	eventually(t, func() (err error) {
		pods := second.webPods(t, namespace)
		if len(pods) == 0 {
			return fmt.Errorf("%s has no pod", second.Name)
		}
		address, err = netip.ParseAddr(pods[0].Status.PodIP)
		return err
	})
	caller.awaitAnswers(t, urlOf(address.String(), podPort), "unrelated")

	// A slice written by hand stands for a pod that happens to have the same address.
	service, export := localfleet.Service(namespace, "web", localfleet.Port("http", servicePort, podPort)), standardExport(namespace)
	service.Spec.Selector, export.Annotations = nil, map[string]string{netv1alpha1.AnnotationEndpoints: "pods"}
	slice := localfleet.EndpointSlice(service, address.String())
	slice.Labels[discoveryv1.LabelManagedBy] = "test"
	fleettest.Ensure(t, first, service, slice, export)

	imported := &mcsv1beta1.ServiceImport{}
	eventually(t, func() error {
		err := second.Get(t.Context(), client.ObjectKeyFromObject(export), imported)
		degraded := meta.FindStatusCondition(imported.Status.Conditions, netv1alpha1.ConditionDegraded)
		if err == nil && (degraded == nil || degraded.Reason != netv1alpha1.ReasonPodRangeOverlap || len(imported.Spec.IPs) == 0) {
			return fmt.Errorf("the import has the addresses %v, and the conditions %v", imported.Spec.IPs, imported.Status.Conditions)
		}
		return err
	})
	// kube-proxy refuses a call to a Service that it knows to have no endpoints.
	eventually(t, func() error {
		answer, err := caller.shell(t.Context(), "timeout 5 wget -qO- "+urlOf(imported.Spec.IPs[0], servicePort))
		if err == nil {
			t.Fatalf("the call was answered by %s", answer)
		}
		if strings.Contains(err.Error(), "Connection refused") {
			return nil
		}
		return err
	})

	for c, want := range map[string]string{first.Name: "Network (OverlayNetwork)", second.Name: "Network (PodRangeOverlap)"} {
		output, err := run(t.Context(), "kubectl", "fleetnet", "explain", "web", "-n", namespace, "--context", c, "--hub-context", first.Name)
		if err == nil || !strings.Contains(output, "First broken hop: "+want) {
			t.Errorf("want explain to fail with %s, got %v:\n%s", want, err, output)
		}
	}
}

// This one also runs on the fleet without overlays, where any member can export nodes.
func TestOverlayAndFlatMembersShareAServiceThroughALiveSwitch(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	if first.isOnOverlay(t) {
		t.Skipf("needs a route to the pods of %s", first.Name)
	}
	namespace := fleettest.Namespace(t, first, second)
	exportAs := func(exporter, importer cluster, endpoints string) {
		t.Helper()
		export := standardExport(namespace)
		export.Annotations = map[string]string{netv1alpha1.AnnotationEndpoints: endpoints}
		fleettest.Ensure(t, exporter, exporter.webDeployment(namespace, podPort), webService(namespace, podPort), export)
		eventually(t, func() error { return importer.importsOnly(t, namespace, exporter, endpoints) })
	}
	exportAs(first, second, "pods")
	exportAs(second, first, "nodes")
	var loops []callLoop
	for _, c := range []cluster{first, second} {
		loop := callLoop{c.startCaller(t, namespace)}
		loop.awaitAnswers(t, webURL(namespace), first.Name, second.Name)
		loop.start(t, webURL(namespace))
		loops = append(loops, loop)
	}

	for _, endpoints := range []string{"nodes", "pods"} {
		exportAs(first, second, endpoints)
		loops[1].awaitAnswers(t, webURL(namespace), first.Name, second.Name)
	}
	for _, loop := range loops {
		requireNoFailure(t, "from "+loop.cluster.Name, loop.stop(t), first.Name, second.Name)
	}
}

// importsOnly checks that the cluster has endpoints of an exporter, and that all are its pods, or all its nodes.
func (c cluster) importsOnly(t *testing.T, namespace string, exporter cluster, endpoints string) error {
	imported := &discoveryv1.EndpointSliceList{}
	ofExporter := client.MatchingLabels{netv1alpha1.LabelSourceCluster: exporter.Name}
	fleettest.Must(t, c.List(t.Context(), imported, client.InNamespace(namespace), ofExporter))
	var got, want []string
	for _, slice := range imported.Items {
		for _, endpoint := range slice.Endpoints {
			got = append(got, endpoint.Addresses...)
		}
	}
	for _, pod := range exporter.webPods(t, namespace) {
		for i := range min(len(pod.Status.PodIPs), len(pod.Status.HostIPs)) {
			want = append(want, map[string]string{"pods": pod.Status.PodIPs[i].IP, "nodes": pod.Status.HostIPs[i].IP}[endpoints])
		}
	}
	if len(want) == 0 {
		return fmt.Errorf("%s has no pod with an address", exporter.Name)
	}
	return sameSet(got, want...)
}
