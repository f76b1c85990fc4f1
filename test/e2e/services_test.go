package e2e_test

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

func TestANamespaceThatComesLateCallsTheServiceByName(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	namespace := fleettest.Namespace(t, first)
	first.exportWeb(t, namespace, podPort)
	export := standardExport(namespace)
	eventually(t, func() error {
		err := first.Get(t.Context(), client.ObjectKeyFromObject(export), export)
		if err != nil || meta.IsStatusConditionTrue(export.Status.Conditions, "Ready") {
			return err
		}
		return fmt.Errorf("the export's conditions are %v", export.Status.Conditions)
	})

	fleettest.Ensure(t, second, localfleet.Namespace(namespace))
	caller := second.startCaller(t, namespace)
	caller.awaitAnswers(t, webURL(namespace), first.Name)

	imported := &mcsv1beta1.ServiceImport{}
	fleettest.Must(t, second.Get(t.Context(), client.ObjectKeyFromObject(export), imported))
	if len(imported.Spec.IPs) != 2 {
		t.Fatalf("the import's addresses are %q, want one of each family", imported.Spec.IPs)
	}
	for i, recordType := range []string{"A", "AAAA"} {
		caller.awaitAddresses(t, recordType, webName(namespace), imported.Spec.IPs[i])
		caller.awaitAnswers(t, "http://"+net.JoinHostPort(imported.Spec.IPs[i], strconv.Itoa(servicePort)), first.Name)
	}
	caller.awaitLookupError(t, "web."+namespace+".svc.cluster.local", "NXDOMAIN")

	fleettest.Delete(t, first, export)
	caller.awaitLookupError(t, webName(namespace), "NXDOMAIN")
}

func TestTheBackendMovesToTheOtherClusterWithNoFailedCall(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	namespace := fleettest.Namespace(t, first, second)
	first.exportWeb(t, namespace, podPort)
	loops := []callLoop{startCallLoop(t, first, namespace, first.Name), startCallLoop(t, second, namespace, first.Name)}

	// The new home even listens on another port.
	second.exportWeb(t, namespace, 9090)
	for _, loop := range loops {
		loop.awaitAnswers(t, webURL(namespace), first.Name, second.Name)
	}

	// The old home goes all at once, as with kubectl delete -f.
	fleettest.Delete(t, first, standardExport(namespace), webService(namespace, podPort), first.webDeployment(namespace, podPort))
	eventually(t, func() error {
		pods := &corev1.PodList{}
		err := first.List(t.Context(), pods, client.InNamespace(namespace), client.MatchingLabels(webLabels))
		if err != nil || len(pods.Items) == 0 {
			return err
		}
		return fmt.Errorf("%s still has a pod", first.Name)
	})

	for _, loop := range loops {
		loop.awaitAnswers(t, webURL(namespace), second.Name)
		calls := loop.stop(t)
		counts := map[string]int{}
		for _, answer := range calls {
			counts[answer]++
		}
		t.Logf("%d calls from %s: %v", len(calls), loop.cluster.Name, counts)
		if err := sameSet(calls, first.Name, second.Name); err != nil {
			t.Errorf("a call from %s failed, or a cluster never answered: %v", loop.cluster.Name, err)
		} else if calls[0] != first.Name || calls[len(calls)-1] != second.Name {
			t.Errorf("the calls from %s do not span the move", loop.cluster.Name)
		}
	}
}

// callLoop looks the service up and calls it on a new connection, about 15 times a second and with no retry.
type callLoop struct{ caller }

func startCallLoop(t *testing.T, c cluster, namespace, firstAnswer string) callLoop {
	t.Helper()
	loop := callLoop{c.startCaller(t, namespace)}
	loop.awaitAnswers(t, webURL(namespace), firstAnswer)
	loop.start(t, webURL(namespace))
	return loop
}

func (l callLoop) start(t *testing.T, url string) {
	t.Helper()
	_, err := l.shell(t.Context(), fmt.Sprintf(`(
		for i in $(seq 10000); do
			[ ! -e /tmp/stop ] || break
			timeout 10 wget -qO- %s || echo failed
			sleep 0.05
		done; touch /tmp/stopped) >/tmp/calls 2>&1 </dev/null &
		until [ -s /tmp/calls ]; do sleep 0.05; done`, url))
	fleettest.Must(t, err)
}

func (l callLoop) stop(t *testing.T) (answers []string) {
	t.Helper()
	output, err := l.shell(t.Context(), "touch /tmp/stop; until [ -e /tmp/stopped ]; do sleep 0.05; done; cat /tmp/calls")
	fleettest.Must(t, err)
	return strings.Split(strings.TrimSpace(output), "\n")
}

func TestEachPodOfAStatefulSetHasItsOwnName(t *testing.T) {
	t.Parallel()
	first, second := clusters(t)
	if first.isOnOverlay(t) || second.isOnOverlay(t) {
		t.Skip("needs a route to each pod")
	}
	namespace := fleettest.Namespace(t, first, second)
	for _, c := range []cluster{first, second} {
		service := webService(namespace, podPort)
		service.Spec.ClusterIP = corev1.ClusterIPNone
		export := standardExport(namespace)
		fleettest.Ensure(t, c, service, export, &appsv1.StatefulSet{ObjectMeta: webMeta(namespace), Spec: appsv1.StatefulSetSpec{
			Replicas:            new(int32(2)),
			ServiceName:         service.Name,
			PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector:            &metav1.LabelSelector{MatchLabels: webLabels},
			Template:            webPod("$(hostname)."+c.Name, podPort),
		}})
	}
	callers := []caller{first.startCaller(t, namespace), second.startCaller(t, namespace)}

	var all []string
	for _, c := range []cluster{first, second} {
		for _, name := range []string{"web-0", "web-1"} {
			host := name + "." + c.Name + "." + webName(namespace)
			for _, caller := range callers {
				caller.awaitAnswers(t, urlOf(host, podPort), name+"."+c.Name)
			}
			pod := &corev1.Pod{}
			fleettest.Must(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, pod))
			callers[0].awaitAddresses(t, "AAAA", host, pod.Status.PodIPs[1].IP)
			all = append(all, pod.Status.PodIP)
		}
	}
	for _, caller := range callers {
		caller.awaitAddresses(t, "A", webName(namespace), all...)
		caller.awaitLookupError(t, "web-2."+first.Name+"."+webName(namespace), "NXDOMAIN")
	}
}
