package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/test/localfleet"
)

// This file has the users' Services that are filled with an import, and the members' drains.

const (
	frontSuffix = "-front"
	labelFilled = prefix + "filled-service"
)

func (p part) fills() bool { return p.hasFront || p.fillsOwn && p.hasService }

// wantedFills lists, as facts, what should be added to a member's Services.
func (s service) wantedFills(importer int) (facts []fact) {
	own, sources := s.parts[importer], s.sources(importer)
	add := func(name string, port int, called []int) {
		for _, member := range called {
			ips, target := s.targets(importer, member, port)
			for _, ip := range ips {
				if slices.Contains(s.parts[member].ports(), port) {
					facts = append(facts, fillFact(name, memberName(importer), portName(port), ip, target))
				}
			}
		}
	}
	if own.hasFront {
		named := only(sources, func(member int) bool {
			return len(own.frontClusters) == 0 || slices.Contains(own.frontClusters, memberName(member))
		})
		add(s.name+frontSuffix, mainPort, s.called(importer, mainPort, named, 0))
	}
	if own.fillsOwn && own.hasService {
		unexportedPods := len(own.readyPods())
		if slices.Contains(sources, importer) {
			unexportedPods = 0
		}
		for _, port := range own.ports() {
			add(s.name, port, only(s.called(importer, port, sources, unexportedPods), func(member int) bool { return member != importer }))
		}
	}
	return facts
}

func portName(port int) string { return "p" + strconv.Itoa(port) }

func fillFact(filled, member, port, ip string, target int) fact {
	service := strings.TrimSuffix(filled, frontSuffix)
	return fact{subject{service, member, inFill}, fmt.Sprintf("has %s:%d for port %s of %s", ip, target, port, filled)}
}

func (s service) front(p part) *corev1.Service {
	front := localfleet.Service(namespace, s.name+frontSuffix, localfleet.Port(portName(mainPort), mainPort, 1))
	front.Spec.Selector, front.Annotations = nil, map[string]string{prefix + "import": s.name}
	if len(p.frontClusters) > 0 {
		front.Annotations[prefix+"import-clusters"] = strings.Join(p.frontClusters, ",")
	}
	return front
}

func observeFills(ctx context.Context, member *localfleet.Member) (facts []fact, _ error) {
	var all discoveryv1.EndpointSliceList
	err := member.List(ctx, &all, client.HasLabels{labelFilled})
	for _, slice := range all.Items {
		for _, port := range slice.Ports {
			for _, ip := range readyIn(&slice) {
				f := fillFact(slice.Labels[discoveryv1.LabelServiceName], member.Name, *port.Name, ip, int(*port.Port))
				if slices.Contains(facts, f) {
					f.text += ", twice"
				}
				facts = append(facts, f)
			}
		}
	}
	return facts, err
}

// frontsNeverEmpty is for frozen services, whose pods stay ready whatever happens to the hub and whoever is drained.
func (r *run) frontsNeverEmpty(member string, services []service) func(map[string]*discoveryv1.EndpointSlice) {
	return func(current map[string]*discoveryv1.EndpointSlice) {
		for _, s := range services {
			serves := false
			for _, slice := range current {
				serves = serves || slice.Labels[discoveryv1.LabelServiceName] == s.name+frontSuffix && len(readyIn(slice)) > 0
			}
			if s.frozen && !serves {
				r.violation("%s%s was left without endpoints in %s", s.name, frontSuffix, member)
			}
		}
	}
}

// warningOnFills returns the reason of a Warning that stands on either of a service's filled Services, or "".
func warningOnFills(ctx context.Context, member client.Reader, name string) string {
	var events eventsv1.EventList
	_ = member.List(ctx, &events, client.InNamespace(namespace)) // An error shows as silence.
	slices.SortFunc(events.Items, func(a, b eventsv1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	standing := map[types.UID]string{}
	for _, event := range events.Items {
		switch {
		case event.Regarding.Kind != "Service" || strings.TrimSuffix(event.Regarding.Name, frontSuffix) != name:
		case event.Type == corev1.EventTypeNormal:
			delete(standing, event.Regarding.UID)
		case !slices.Contains(everydayReasons, event.Reason):
			standing[event.Regarding.UID] = event.Reason
		}
	}
	for _, reason := range standing {
		return reason
	}
	return ""
}

func (w *workload) draining() [members]bool { return w.services[0].draining }

// toggleDrain drains a member, or ends its drain, and returns all members' drains.
func (w *workload) toggleDrain() [members]bool {
	member := w.random.IntN(members)
	drains := !w.draining()[member]
	for i := range w.services {
		w.services[i].draining[member] = drains
	}
	return w.draining()
}

// applyDrains must be repeated once a hub has lost its data.
func applyDrains(ctx context.Context, fleet *localfleet.Fleet, draining [members]bool) (err error) {
	for member, drains := range draining {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"%sdrain": "%t"}}}`, prefix, drains)
		hubNamespace := localfleet.Namespace(fleet.Members[member].HubNamespace)
		err = errors.Join(err, fleet.Hub.Patch(ctx, hubNamespace, client.RawPatch(types.MergePatchType, patch)))
	}
	return err
}
