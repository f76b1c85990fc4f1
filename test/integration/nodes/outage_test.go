package nodes_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// The scenes share one outage, which takes ten seconds to be reported. Each returns what must hold during it.
func TestWithTheHubAndWithoutIt(t *testing.T) {
	counted, guarded, withdrawn := newScene(t), newScene(t), newScene(t)
	a, b := withdrawn.a, withdrawn.b
	withdrawn.run(a, on(withdrawn.node(a)))
	withdrawn.export(a, ofNodes)
	stillCounts, stillGuards := counted.minReadyCountsThePodsBehindNodes(), guarded.declaredRangesGuardUnlessTheyAreASharedSubnet()
	withdrawn.eventually(withdrawn.exportIsWell(a))

	for _, m := range []*localfleet.Member{a, b} {
		m.Link.Cut()
		t.Cleanup(m.Link.Restore)
		withdrawn.restart(m)
	}
	fleettest.Delete(t, a, localfleet.ServiceExport(withdrawn.key.Namespace, withdrawn.key.Name))
	// Importers cannot have heard, so the ports stay open. The wait for the report is longer than the grace.
	stillOpen := withdrawn.companionIs(a, func(*corev1.Service) bool { return true })
	counted.eventually(
		counted.exportHas(a, "HubConnected", isFalse, "HubUnreachable"), counted.importHas(b, "HubConnected", isFalse, "HubUnreachable"),
		guarded.importHas(b, "HubConnected", isFalse, "HubUnreachable"))
	fleettest.Consistently(t, quiet, func() error { return errors.Join(stillCounts(), stillGuards(), stillOpen()) })

	a.Link.Restore()
	withdrawn.eventually(withdrawn.hasNoCompanion(a))
}

func (s scene) minReadyCountsThePodsBehindNodes() func() error {
	node, standby := s.node(s.a), s.c.NewPodIP()
	s.run(s.a, on(node, node))
	s.run(s.c, []pod{{address: standby}})
	s.export(s.a, policy{"endpoints": "nodes", "min-ready": "3"})
	s.export(s.c, policy{"priority": "1", "min-ready": "3"})
	s.importInto(s.b)
	inA := at(s.nodePort(s.a, 80), node)[0]
	s.eventually(s.routes(s.b, inA, standby+":8080"), s.fills(s.b, inA, standby+":8080"))

	s.run(s.a, on(node, node, node))
	imported, filled := s.routes(s.b, inA), s.fills(s.b, inA)
	s.eventually(imported, filled)
	return func() error { return errors.Join(imported(), filled()) }
}

func (s scene) declaredRangesGuardUnlessTheyAreASharedSubnet() func() error {
	neighbour := s.b.NewPodIP()
	s.run(s.a, []pod{{address: "10.246.0.9"}, {address: neighbour}})
	s.export(s.a, nil)
	s.importInto(s.b)
	s.node(s.b)
	s.declare(s.b, policy{"pod-ranges": "10.246.0.0/16," + s.b.PodRange.String()})
	reported := s.importHas(s.b, "Degraded", isTrue, "PodRangeOverlap", "10.246.0.0/16")
	s.eventually(s.routes(s.b, neighbour+":8080"), reported)

	s.run(s.a, []pod{{address: "10.246.0.9"}})
	notReady, unused := s.importHas(s.b, "Ready", isFalse, "PodRangeOverlap"), s.routes(s.b)
	s.eventually(notReady, unused)
	return func() error { return errors.Join(reported(), notReady(), unused()) }
}
