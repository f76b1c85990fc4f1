package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	fakeazure "github.com/fleetnet/fleetnet/test/fake-azure"
	"github.com/fleetnet/fleetnet/test/integration/internal/probe"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// machine registers the member's machine in the fake Azure as a node. A listener stands for kube-proxy and the pods behind it.
func (s scene) machine(m *localfleet.Member, nodePort int32) *corev1.Node {
	address := m.Nodes().Nodes[0][0]
	_, err := m.StartPodAt(s.Context(), address, nodePort)
	fleettest.Must(s, err)
	return s.node(m, address)
}

// balance gives member A a public load balancer until the test ends, and returns its first address once it has so many and no fault.
func (s scene) balance(addresses int) string {
	mcs := localfleet.MultiClusterService(s.key.Namespace, s.key.Name)
	fleettest.Ensure(s, s.a, mcs)
	s.Cleanup(func() { fleettest.Must(s, client.IgnoreNotFound(s.a.Delete(context.Background(), mcs))) })
	s.eventually(func() error {
		mcs = &netv1alpha1.MultiClusterService{}
		err := s.a.Get(s.Context(), s.key, mcs)
		isWell := meta.IsStatusConditionTrue(mcs.Status.Conditions, "Ready") && !meta.IsStatusConditionTrue(mcs.Status.Conditions, "Degraded")
		if err == nil && (!isWell || len(mcs.Status.LoadBalancer.Ingress) != addresses) {
			err = fmt.Errorf("the load balancer has %+v", mcs.Status)
		}
		return err
	})
	return mcs.Status.LoadBalancer.Ingress[0].IP
}

// call returns "MEMBER ADDRESS" of whoever answers.
func call(address, fromRegion string) (string, error) {
	response, err := fleet.Azure.HTTPClient(fakeazure.Source{Region: fromRegion}).Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}

// answers checks that clients in all regions are answered by exactly these.
func answers(address string, want ...string) func() error {
	return func() error {
		got := sets.New[string]()
		for i := range 12 {
			answer, err := call(address, fleet.Members[1+i%2].Region)
			if err != nil {
				return err
			}
			got.Insert(answer)
		}
		if !got.Equal(sets.New(want...)) {
			return fmt.Errorf("%q answer, want %q", sets.List(got), want)
		}
		return nil
	}
}

func answerOf(m *localfleet.Member) string { return m.Name + " " + m.Nodes().Nodes[0][0] }

func (s scene) azureWrites() (writes []string) {
	requests, err := fleet.Azure.Requests(s.Context())
	fleettest.Must(s, err)
	for _, request := range requests {
		if request.Method != http.MethodGet && strings.Contains(request.Path, "/providers/") {
			writes = append(writes, request.Method+" "+request.Path)
		}
	}
	return writes
}

func TestOneAddressReachesOverlayMembersInTwoVNetsAndPodChurnWritesNothingToAzure(t *testing.T) {
	s := newScene(t)
	nodePort, with := ownNodePort(3)
	with["min-ready"] = "4"
	inA, inB, inC, idle := s.machine(s.a, nodePort), s.machine(s.b, nodePort), s.machine(s.c, nodePort), s.node(s.a)
	s.run(s.a, on(inA, inA))
	s.run(s.b, on(inB))
	s.run(s.c, on(inC, inC))
	s.export(s.a, with)
	s.export(s.c, with)
	with["priority"] = "1"
	s.export(s.b, with)
	s.eventually(s.exportIsWell(s.a), s.exportIsWell(s.b), s.exportIsWell(s.c))
	address := s.balance(3)
	withoutStandby := answers(address, answerOf(s.a), answerOf(s.c))
	s.eventually(withoutStandby, s.routes(s.a, "10.244.0.1:8080", "10.244.0.2:8080", at(nodePort, inC)[0]))

	before := len(s.azureWrites())
	for _, pods := range [][]pod{
		on(inA, inA, inA),
		append(on(inA, inA), pod{"10.244.0.7", inA, terminating}, pod{"10.244.0.8", idle, unready}),
		append(on(inA, inA), pod{"10.244.0.8", idle, terminating}),
		{{address: "10.244.0.20", node: inA}, {address: "10.244.0.21", node: inA}},
	} {
		s.run(s.a, pods)
		s.run(s.c, on(inC, inC, inC, inC)[:len(pods)])
		s.eventually(s.hasPodsBehind(s.a, s.c, len(pods)))
	}
	fleettest.Consistently(s, quiet, func() error {
		if writes := s.azureWrites()[before:]; len(writes) > 0 {
			return fmt.Errorf("Azure got %v", writes)
		}
		return withoutStandby()
	})

	// The same nodes, and too few pods.
	s.run(s.c, on(inC))
	s.eventually(answers(address, answerOf(s.a), answerOf(s.b), answerOf(s.c)))
	if len(s.azureWrites()) == before {
		t.Error("the count of writes misses those to pools")
	}
}

// hasPodsBehind checks what an importer knows of the pods behind an exporter's nodes.
func (s scene) hasPodsBehind(importer, exporter *localfleet.Member, pods int) func() error {
	return func() error {
		imported, err := probe.Slices(s.Context(), importer, s.key.Namespace, s.key.Name)
		for _, slice := range imported {
			isExporters := slice.Labels[netv1alpha1.LabelSourceCluster] == exporter.Name
			if isExporters && slice.Annotations[netv1alpha1.AnnotationReadyPods] == fmt.Sprint(pods) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no slice of %s has %d pods", exporter.Name, pods))
	}
}

func TestALoadBalancerAnswersThroughoutASwitchOfItsOwnOrAnotherCluster(t *testing.T) {
	for offset, exporter := range fleet.Members[:2] {
		t.Run(exporter.Name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			nodePort, with := ownNodePort(4 + offset)
			flat, err := exporter.StartPod(s.Context(), 8080)
			fleettest.Must(s, err)
			s.run(exporter, []pod{{address: flat.IP, node: s.machine(exporter, nodePort)}})
			s.export(exporter, nil)
			address := s.balance(1)

			for _, step := range []struct {
				with   policy
				answer string
			}{{with, answerOf(exporter)}, {nil, exporter.Name + " " + flat.IP}} {
				s.export(exporter, step.with)
				lost := 0
				s.eventually(func() error {
					answer, err := call(address, "")
					if err != nil {
						lost++
					}
					if answer != step.answer {
						return errors.Join(err, fmt.Errorf("%q answers", answer))
					}
					return nil
				})
				// Azure moves a rule in one write, which may cut the call that is under way.
				if lost > 1 {
					t.Errorf("the switch to %s lost %d calls", step.answer, lost)
				}
				s.balance(1)
			}
		})
	}
}
