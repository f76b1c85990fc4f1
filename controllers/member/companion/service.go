package companion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/companions"
	"github.com/fleetnet/fleetnet/controllers/member/internal/exports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
	"github.com/fleetnet/fleetnet/internal/rules/nodeports"
)

// ensure returns the companion as it now is, which is nil if there is none. So may existing be.
func (r *reconciler) ensure(ctx context.Context, m *memory, export state.Export, existing *corev1.Service) (*corev1.Service, error) {
	service, err := r.readService(ctx, m, export.Service)
	if service == nil || !companions.CanServe(service) {
		return existing, err
	}
	if len(service.Spec.Ports) > merge.MaxPorts {
		// The export keeps the ports that it last had.
		service = withPorts(service, func(port corev1.ServicePort) bool {
			return slices.ContainsFunc(export.Ports, func(exported netv1alpha1.ServicePort) bool { return exported.Name == port.Name })
		})
	}
	if existing != nil && !companions.CanBecome(existing, service) {
		if err := r.member.Services.Delete(ctx, existing); err != nil {
			return existing, err
		}
		existing = nil
	}
	if existing == nil {
		return r.create(ctx, m, export, service)
	}

	companion, err := r.write(ctx, m, export, existing, service)
	if loop.Refused(err) {
		// A new port that a quota refuses must not keep the others from following the selector.
		open := r.currentNodePorts(export, existing, service)
		narrowed := withPorts(service, func(port corev1.ServicePort) bool { return open[port.Port] != 0 })
		if left := len(narrowed.Spec.Ports); left > 0 && left < len(service.Spec.Ports) {
			companion, _ = r.write(ctx, m, export, existing, narrowed) // The first refusal is the one to report.
		}
	}
	return companion, err
}

func withPorts(service *corev1.Service, keep func(corev1.ServicePort) bool) *corev1.Service {
	narrowed := service.DeepCopy()
	narrowed.Spec.Ports = slices.DeleteFunc(narrowed.Spec.Ports, func(port corev1.ServicePort) bool { return !keep(port) })
	return narrowed
}

// currentNodePorts returns those that importers know. A port keeps its own when it gets another number, or the companion is deleted.
func (r *reconciler) currentNodePorts(export state.Export, existing, service *corev1.Service) nodeports.ByPort {
	current := companions.Chosen(existing)
	for _, open := range r.member.NodePorts(export.Key).Ports {
		for _, port := range service.Spec.Ports {
			if port.Name == open.Name && current[port.Port] == 0 {
				current[port.Port] = open.Port
			}
		}
	}
	return current
}

// readService returns nil for a Service that is gone. So may cached be.
func (r *reconciler) readService(ctx context.Context, m *memory, cached *corev1.Service) (*corev1.Service, error) {
	if cached == nil {
		return nil, nil
	}
	if m.cachedVersion != cached.ResourceVersion {
		service := &corev1.Service{}
		if err := r.member.Live.Get(ctx, client.ObjectKeyFromObject(cached), service); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		service.ManagedFields = nil
		m.service, m.cachedVersion = service, cached.ResourceVersion
	}
	return m.service, nil
}

func (r *reconciler) create(ctx context.Context, m *memory, export state.Export, service *corev1.Service) (*corev1.Service, error) {
	key := companions.Key(export.Key)
	if other := r.member.Services.Get(key); other != nil && !companions.IsOurs(other) {
		return nil, fmt.Errorf("create Service %s: an object that fleetnet did not make has the name; remove or rename it", key)
	}
	isNew := !r.member.NodePorts(export.Key).AreOpen()
	if isNew {
		r.member.SetNodePorts(export.Key, exports.NodePorts{})
	}
	companion, err := r.write(ctx, m, export, nil, service)
	if isNew && err == nil {
		m.opensAt = r.member.Clock.Now().Add(openingTime)
	}
	return companion, err
}

// write creates or updates the companion, with other node ports for as long as the API server refuses one.
func (r *reconciler) write(
	ctx context.Context, m *memory, export state.Export, existing, service *corev1.Service,
) (*corev1.Service, error) {
	var ports []int32
	for _, port := range service.Spec.Ports {
		ports = append(ports, port.Port)
	}
	m.refusals.expire(r.member.Clock.Now())
	allocation := allocation{own: existing, services: r.member.Services.All, refusals: &m.refusals}
	current := r.currentNodePorts(export, existing, service)
	if importersCannotHear := r.member.Hub() == nil; importersCannotHear {
		export.PinnedNodePorts = maps.Clone(export.PinnedNodePorts)
		maps.DeleteFunc(export.PinnedNodePorts, func(port, _ int32) bool { return current[port] != 0 })
	}
	for {
		chosen := nodeports.Choose(export.Key, ports, export.PinnedNodePorts, current, allocation.isFree)
		companion, err := r.send(ctx, existing, companions.Shape(existing, service, chosen))
		if refusal, ok := errors.AsType[*nodePortRefusal](err); ok && m.refusals.add(refusal, r.member.Clock.Now()) {
			continue
		}
		if err != nil {
			return existing, err
		}
		r.reportPins(export, chosen, &allocation)
		return companion, nil
	}
}

// send asks again for about a second for a node port that seems free. An API server
// frees a deleted Service's ports only after watchers have heard of the deletion.
func (r *reconciler) send(ctx context.Context, existing, wanted *corev1.Service) (sent *corev1.Service, _ error) {
	if equality.Semantic.DeepEqual(existing, wanted) {
		return existing, nil
	}
	verb := r.member.Services.Update
	if existing == nil {
		verb = r.member.Services.Create
	}
	awaitsRelease := func(err error) bool {
		refusal, ok := errors.AsType[*nodePortRefusal](err)
		return ok && refusal.validRange == nil
	}
	err := retry.OnError(wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Steps: 7}, awaitsRelease, func() error {
		sent = wanted.DeepCopy()
		return asNodePortRefusal(verb(ctx, sent), wanted)
	})
	return sent, err
}

// reportPins reports a node port that the export asks for and did not get.
func (r *reconciler) reportPins(export state.Export, chosen nodeports.ByPort, allocation *allocation) {
	var problem *conditions.Problem
	for _, port := range export.Ports {
		if pinned := export.PinnedNodePorts[port.Port]; pinned != 0 && chosen[port.Port] != pinned && problem == nil {
			problem = conditions.Problemf(netv1alpha1.ReasonNodePortTaken, "port %d is served at another node port than %d: %s; "+
				"free it, or change annotation %s", port.Port, pinned, allocation.whyTaken(pinned), netv1alpha1.AnnotationNodePorts)
			r.queue.AddAfter(refusalLifetime, export.Key)
		}
	}
	r.member.TakenNodePorts.Set(export.Key, problem)
}
