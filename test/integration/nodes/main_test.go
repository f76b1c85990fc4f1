// Package nodes_test follows exports of nodes to importers and load balancers, with the real programs, roles and
// API servers, and the fake Azure. The tests write what kubelets and the controller manager would. Those that do not
// call t.Parallel have the fleet to themselves.
package nodes_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/rules/nodeports"
	"github.com/fleetnet/fleetnet/test/integration/internal/probe"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

var fleet *localfleet.Fleet

// grace is how long a companion stays once it is not needed.
const grace = 3 * time.Second

func TestMain(m *testing.M) {
	fleettest.Main(m, localfleet.Options{
		Members: 3, AuditWrites: true,
		Flags: map[localfleet.Program][]string{localfleet.MemberNet: {"--companion-grace=" + grace.String()}},
	}, &fleet)
}

const (
	isTrue  = metav1.ConditionTrue
	isFalse = metav1.ConditionFalse
	// quiet is how long a test watches to show that nothing happens.
	quiet = time.Second
)

// policy has a ServiceExport's annotations by their short names.
type policy = map[string]string

var ofNodes = policy{"endpoints": "nodes"}

// scene is a Service called web, in a namespace of its own. A and B share a VNet.
type scene struct {
	*testing.T

	a, b, c *localfleet.Member
	key     client.ObjectKey
	service *corev1.Service
}

func newScene(t *testing.T) scene {
	t.Helper()
	a, b, c := fleet.Member(1), fleet.Member(2), fleet.Member(3)
	namespace := fleettest.Namespace(t, a, b, c)
	return scene{t, a, b, c, client.ObjectKey{Namespace: namespace, Name: "web"}, localfleet.Service(namespace, "web")}
}

func (s scene) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name}
}

// node registers a ready node for the length of the test. Without addresses it gets one of its member's subnet.
func (s scene) node(m *localfleet.Member, addresses ...string) *corev1.Node {
	s.Helper()
	if len(addresses) == 0 {
		addresses = []string{m.NewPodIP()}
	}
	return s.register(m, localfleet.Node("node-"+rand.String(8), addresses...))
}

func (s scene) register(m *localfleet.Member, node *corev1.Node) *corev1.Node {
	s.Helper()
	fleettest.Must(s, m.Create(s.Context(), node))
	s.Cleanup(func() { fleettest.Must(s, client.IgnoreNotFound(m.Delete(context.Background(), node))) })
	return node
}

// pod is an endpoint of the Service. Every overlay member has the same pod range.
type pod struct {
	address string
	node    *corev1.Node
	state   discoveryv1.EndpointConditions
}

var (
	unready     = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false), Terminating: new(false)}
	terminating = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
)

// on returns a ready pod on each of the nodes, at 10.244.0.1 and so on.
func on(nodes ...*corev1.Node) (pods []pod) {
	for i, node := range nodes {
		pods = append(pods, pod{address: fmt.Sprint("10.244.0.", i+1), node: node})
	}
	return pods
}

func (s scene) slice(pods []pod) *discoveryv1.EndpointSlice {
	var addresses []string
	for _, p := range pods {
		addresses = append(addresses, p.address)
	}
	slice := localfleet.EndpointSlice(s.service, addresses...)
	for i, p := range pods {
		slice.Endpoints[i].Conditions = cmp.Or(p.state, slice.Endpoints[i].Conditions)
		if p.node != nil {
			slice.Endpoints[i].NodeName = &p.node.Name
		}
	}
	return slice
}

// run gives a member the Service with exactly these pods.
func (s scene) run(m *localfleet.Member, pods []pod) {
	s.Helper()
	fleettest.Ensure(s, m, s.service, s.slice(pods))
}

func annotationsOf(with policy) map[string]string {
	annotations := map[string]string{}
	for name, value := range with {
		annotations["networking.fleet.azure.com/"+name] = value
	}
	return annotations
}

// export creates or replaces the fleet's ServiceExport.
func (s scene) export(m *localfleet.Member, with policy) {
	s.Helper()
	export := localfleet.ServiceExport(s.key.Namespace, s.key.Name)
	export.Annotations = annotationsOf(with)
	fleettest.Ensure(s, m, export)
}

func (s scene) importInto(members ...*localfleet.Member) {
	s.Helper()
	for _, m := range members {
		fleettest.Ensure(s, m, localfleet.ServiceImport(s.key.Namespace, s.key.Name))
	}
}

func (s scene) eventually(checks ...func() error) {
	s.Helper()
	for _, check := range checks {
		fleettest.Eventually(s, check)
	}
}

// nodePort returns the node port of one of the Service's ports, once the member's companion has one.
func (s scene) nodePort(m *localfleet.Member, port int32) (nodePort int32) {
	s.Helper()
	s.eventually(s.companionIs(m, func(companion *corev1.Service) bool {
		i := slices.IndexFunc(companion.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
		if i >= 0 {
			nodePort = companion.Spec.Ports[i].NodePort
		}
		return nodePort != 0
	}))
	return nodePort
}

// ownNodePort pins port 80 to a node port of the lower band, which no other test's Service is given by chance.
func ownNodePort(offset int) (nodePort int32, with policy) {
	nodePort = int32(30000 + offset)
	return nodePort, policy{"endpoints": "nodes", "node-ports": nodeports.ByPort{80: nodePort}.String()}
}

func at(nodePort int32, nodes ...*corev1.Node) (backends []string) {
	for _, node := range nodes {
		backends = append(backends, net.JoinHostPort(node.Status.Addresses[0].Address, fmt.Sprint(nodePort)))
	}
	return backends
}

// routes checks where kube-proxy would send a member's calls to port 80 of the import.
func (s scene) routes(m *localfleet.Member, backends ...string) func() error {
	return probe.Routes(s.Context(), m, s.key.Namespace, s.key.Name, 80, backends...)
}

func (s scene) companion() *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.key.Namespace, Name: names.Companion(s.key)}}
}

func (s scene) companionIs(m *localfleet.Member, right func(*corev1.Service) bool) func() error {
	return func() error {
		companion := s.companion()
		err := m.Get(s.Context(), client.ObjectKeyFromObject(companion), companion)
		if err == nil && !right(companion) {
			err = fmt.Errorf("the companion has the labels %v and %+v", companion.Labels, companion.Spec)
		}
		return err
	}
}

// hasNoCompanion also looks for copies of slices.
func (s scene) hasNoCompanion(m *localfleet.Member) func() error {
	return func() error {
		for _, list := range []client.ObjectList{&corev1.ServiceList{}, &discoveryv1.EndpointSliceList{}} {
			err := m.List(s.Context(), list, client.InNamespace(s.key.Namespace), client.HasLabels{netv1alpha1.LabelCompanionOf})
			if left := meta.LenList(list); err != nil || left > 0 {
				return errors.Join(err, fmt.Errorf("%s has a %T of %d", m.Name, list, left))
			}
		}
		return nil
	}
}

func (s scene) exportHas(m *localfleet.Member, kind string, status metav1.ConditionStatus, reason string, phrases ...string) func() error {
	return func() error {
		export := &netv1alpha1.ServiceExport{}
		return cmp.Or(m.Get(s.Context(), s.key, export), probe.Condition(export.Status.Conditions, kind, status, reason, phrases...))
	}
}

// exportIsWell wants Valid, Ready and Conflict, and no other condition.
func (s scene) exportIsWell(m *localfleet.Member) func() error {
	return func() error {
		export := &netv1alpha1.ServiceExport{}
		err := m.Get(s.Context(), s.key, export)
		all := export.Status.Conditions
		if len(all) != 3 || !meta.IsStatusConditionTrue(all, "Ready") || !meta.IsStatusConditionTrue(all, "Valid") {
			err = errors.Join(err, fmt.Errorf("the export has %+v", all))
		}
		return err
	}
}

func (s scene) importHas(m *localfleet.Member, kind string, status metav1.ConditionStatus, reason string, phrases ...string) func() error {
	return func() error {
		i := &netv1alpha1.ServiceImport{}
		return cmp.Or(m.Get(s.Context(), s.key, i), probe.Condition(i.Status.Conditions, kind, status, reason, phrases...))
	}
}

// importIsWell wants Ready, and no other condition.
func (s scene) importIsWell(m *localfleet.Member) func() error {
	return func() error {
		i := &netv1alpha1.ServiceImport{}
		err := m.Get(s.Context(), s.key, i)
		if all := i.Status.Conditions; len(all) != 1 || !meta.IsStatusConditionTrue(all, "Ready") {
			err = errors.Join(err, fmt.Errorf("the import has %+v", all))
		}
		return err
	}
}

// edit changes an object as it now is.
func edit[T client.Object](s scene, cluster client.Client, object T, change func(T)) {
	s.Helper()
	fleettest.Must(s, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := cluster.Get(context.Background(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		change(object)
		return cluster.Update(context.Background(), object)
	}))
}

// declare sets annotations of a member's hub namespace for the length of the test.
func (s scene) declare(m *localfleet.Member, with policy) {
	s.Helper()
	for key, value := range annotationsOf(with) {
		edit(s, fleet.Hub, localfleet.Namespace(m.HubNamespace), func(n *corev1.Namespace) {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, value)
		})
		s.Cleanup(func() {
			edit(s, fleet.Hub, localfleet.Namespace(m.HubNamespace), func(n *corev1.Namespace) { delete(n.Annotations, key) })
		})
	}
}

// restart starts a member's member-net again, with these flags until the test ends.
func (s scene) restart(m *localfleet.Member, flags ...string) { s.restartWith(m.Net, flags...) }

func (s scene) restartWith(process *localfleet.Process, flags ...string) {
	s.Helper()
	start := func(flags ...string) {
		fleettest.Must(s, process.Terminate(context.Background()))
		process.SetExtraFlags(flags...)
		fleettest.Must(s, process.Start(context.Background()))
	}
	if start(flags...); len(flags) > 0 {
		s.Cleanup(func() { start() })
	}
}

// newIPv6 returns an address of a member's subnet that no other node has.
func newIPv6(m *localfleet.Member) string {
	address := m.PodRangeIPv6.Addr().As16()
	copy(address[12:], netip.MustParseAddr(m.NewPodIP()).AsSlice())
	return netip.AddrFrom16(address).String()
}
