package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"github.com/fleetnet/fleetnet/test/localfleet"
)

const (
	namespace = "chaos"
	prefix    = "networking.fleet.azure.com/"
	maxPods   = 4
)

// workload is the users: it changes the model at random.
type workload struct {
	random   *rand.Rand
	fleet    *localfleet.Fleet
	services []service
	// nodes has the addresses of each member's nodes.
	nodes [members][]string
}

func newWorkload(random *rand.Rand, fleet *localfleet.Fleet) *workload {
	w := &workload{random: random, fleet: fleet}
	w.addNodes()
	w.add(service{name: "steady", frozen: true, public: true, anchor: 1}, 0, 1, 2)
	w.add(service{name: "solo", frozen: true, anchor: 2}, 1, 2)
	w.add(service{name: "anchored", switches: true, public: true, anchor: random.IntN(members)}, 2, 0, 1, 2)
	w.add(service{name: "standard", standard: true, anchor: random.IntN(members)}, noBalancer, 0, 1, 2)
	w.add(service{name: "free", switches: true, anchor: noAnchor}, 0, 0, 2)
	w.add(service{name: "headless", standard: true, headless: true, anchor: noAnchor}, noBalancer, 1)
	return w
}

const noBalancer = -1

func (w *workload) add(s service, balancer int, exporters ...int) {
	for member := range s.parts {
		exports := slices.Contains(exporters, member)
		s.parts[member] = part{
			hasService: true, exported: exports, pods: []pod{w.newPod(member)}, imports: !s.standard, balances: member == balancer,
			hasFront: s.frozen || w.random.IntN(2) == 0, fillsOwn: w.random.IntN(2) == 0,
		}
	}
	s.nodePortOffset = 30000 - mainPort + 2*len(w.services)
	for _, region := range slices.Compact(slices.Clone(regions[:])) {
		if !s.headless && w.random.IntN(2) == 0 {
			s.switchKind(region)
		}
	}
	w.services = append(w.services, s)
}

func (w *workload) newPod(member int) pod {
	return pod{ip: w.fleet.Members[member].NewPodIP(), node: w.nodes[member][w.random.IntN(nodesPerMember)], ready: true}
}

// edit changes one service, and returns it with the members that must be told.
func (w *workload) edit() (_ service, changed []int, description string) {
	for {
		s, member := &w.services[w.random.IntN(len(w.services))], w.random.IntN(members)
		if s.frozen {
			continue
		}
		if w.random.IntN(12) == 0 {
			// On every export, so that the outcome does not depend on which is the oldest.
			s.affinity = []string{"none", "local", "remote"}[w.random.IntN(3)]
			s.minReady = w.random.IntN(4)
			return *s, []int{0, 1, 2}, fmt.Sprintf("%s gets affinity %s and min-ready %d", s.name, s.affinity, s.minReady)
		}
		if s.switches && w.random.IntN(5) == 0 {
			changed = s.switchKind(regions[member])
			return *s, changed, fmt.Sprintf("%s in %s exports nodes: %t", s.name, regions[member], s.parts[member].overNodes)
		}
		after := *s
		if after.parts[member] = w.changed(s.parts[member], member); after.allowed() {
			*s = after
			return *s, []int{member}, fmt.Sprintf("%s in %s becomes %+v", s.name, memberName(member), s.parts[member])
		}
	}
}

// roll replaces the pods of every service that may be edited, and shuffles its priorities. It creates no object.
func (w *workload) roll() {
	for i := range w.services {
		for member := range members {
			if p := &w.services[i].parts[member]; !w.services[i].frozen {
				p.pods, p.priority = []pod{w.newPod(member)}, w.random.IntN(2)
			}
		}
	}
}

func (w *workload) changed(p part, member int) part {
	p.pods = slices.Clone(p.pods)
	switch choice := w.random.IntN(17); {
	case choice < 2 && len(p.pods) < maxPods, choice < 6 && len(p.pods) == 0:
		p.pods = append(p.pods, w.newPod(member))
	case choice < 3:
		p.pods = p.pods[1:]
	case choice < 5:
		i := w.random.IntN(len(p.pods))
		p.pods[i].ready = !p.pods[i].ready
	case choice < 6:
		p.pods = []pod{w.newPod(member)}
	case choice == 6:
		p.exported = !p.exported || w.random.IntN(3) == 0
	case choice == 7:
		p.hasService = !p.hasService || w.random.IntN(2) == 0
	case choice == 8:
		p.hasExtraPort = !p.hasExtraPort
	case choice == 9:
		p.priority = w.random.IntN(3)
	case choice == 10:
		p.drained = !p.drained && w.random.IntN(2) == 0
	case choice == 11:
		p.consumers = [][]string{nil, nil, {memberName(w.random.IntN(members))}, {memberName(0), memberName(2)}}[w.random.IntN(4)]
	case choice == 12:
		p.imports = !p.imports
	case choice == 13:
		p.fillsOwn = !p.fillsOwn
	case choice == 14:
		p.hasFront = !p.hasFront || w.random.IntN(2) == 0
	case choice == 15:
		p.frontClusters = [][]string{nil, {memberName(w.random.IntN(members))}, {memberName(1), memberName(2)}}[w.random.IntN(3)]
	default:
		p.balances = !p.balances
	}
	return p
}

// allowed reports whether a service keeps the promise of its anchor, and has only load balancers that can exist.
func (s service) allowed() bool {
	for member, p := range s.parts {
		switch {
		case s.headless && p.balances:
			return false
		case s.anchor == noAnchor:
		case !s.standard && !p.imports:
			return false
		case member == s.anchor && (!p.offered() || p.drained || len(p.consumers) > 0 || len(p.readyPods()) == 0):
			return false
		}
	}
	return true
}

// apply makes a member's objects say what the model does. It can be repeated.
func (s service) apply(ctx context.Context, member int, cluster *localfleet.Member) error {
	p := s.parts[member]
	var ports []corev1.ServicePort
	for _, port := range p.ports() {
		ports = append(ports, localfleet.Port(portName(port), int32(port), int32(port+targetOffset)))
	}
	local := localfleet.Service(namespace, s.name, ports...)
	if s.headless {
		local.Spec.ClusterIP = corev1.ClusterIPNone
	}
	if p.fillsOwn {
		local.Annotations = map[string]string{prefix + "import": s.name}
	}
	slice := localfleet.EndpointSlice(local)
	for _, pod := range p.pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{pod.ip}, NodeName: new(nodeName(pod.node)),
			Conditions: discoveryv1.EndpointConditions{Ready: &pod.ready, Serving: &pod.ready},
		})
	}
	balancer := localfleet.MultiClusterService(namespace, s.name)
	balancer.Annotations = map[string]string{prefix + "azure-load-balancer-internal": "true"}
	if s.public {
		balancer.Annotations = map[string]string{prefix + "load-balancer-tier": "Global"}
	}

	set := func(wanted bool, object client.Object) error {
		if !wanted {
			return client.IgnoreNotFound(cluster.Delete(ctx, object))
		}
		return cluster.Ensure(ctx, object)
	}
	err := errors.Join(set(p.hasService, local), set(p.hasService, slice), set(p.exported, s.export(p)), set(p.hasFront, s.front(p)))
	// Without a request of the user's, the ServiceImport is the MultiClusterService's to keep.
	if p.imports || !p.balances {
		err = errors.Join(err, set(p.imports, localfleet.ServiceImport(namespace, s.name)))
	}
	if err = errors.Join(err, set(p.balances, balancer)); err != nil || !p.balances {
		return err
	}
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(balancer), balancer); err != nil || balancer.DeletionTimestamp == nil {
		return err
	}
	return errors.New("the former MultiClusterService has not gone yet")
}

func (s service) export(p part) client.Object {
	annotations := map[string]string{prefix + "priority": strconv.Itoa(p.priority)}
	if p.overNodes {
		annotations[prefix+"endpoints"], annotations[prefix+"node-ports"] = "nodes", s.nodePortsAnnotation()
	}
	if p.drained {
		annotations[prefix+"weight"] = "0"
	}
	if s.affinity != "" {
		annotations[prefix+"affinity"] = s.affinity
	}
	if s.minReady > 0 {
		annotations[prefix+"min-ready"] = strconv.Itoa(s.minReady)
	}
	if len(p.consumers) > 0 {
		annotations[prefix+"consumers"] = strings.Join(p.consumers, ",")
	}
	var export client.Object = localfleet.ServiceExport(namespace, s.name)
	if s.standard {
		export = &mcsv1beta1.ServiceExport{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: s.name}}
	}
	export.SetAnnotations(annotations)
	return export
}
