package internalserviceimport

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	utilnet "k8s.io/utils/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
)

// ensureDerived returns the derived Service as it now is, which is nil if there is none to use.
func (r *reconciler) ensureDerived(ctx context.Context, i state.Import) (*corev1.Service, error) {
	existing := i.Derived
	switch {
	case existing == nil:
		return r.createDerived(ctx, i)
	case existing.DeletionTimestamp != nil:
		return nil, nil
	case !canBecome(existing, i.Service):
		// What works stays unless its replacement would be accepted.
		err := tryAddresses(ctx, i, func(ctx context.Context, service *corev1.Service) error {
			service.Name, service.GenerateName = "", "trial-"
			return r.member.Live.Create(ctx, service, client.DryRunAll)
		})
		if err != nil {
			return existing, err
		}
		if err := r.member.Services.Delete(ctx, existing); err != nil || len(existing.Finalizers) > 0 {
			return nil, err
		}
		return r.createDerived(ctx, i)
	}

	wanted := existing.DeepCopy()
	shape(wanted, i)
	return r.updateDerived(ctx, existing, wanted)
}

func (r *reconciler) updateDerived(ctx context.Context, existing, wanted *corev1.Service) (*corev1.Service, error) {
	if equality.Semantic.DeepEqual(existing, wanted) {
		return existing, nil
	}
	updated, err := orPreferClose(ctx, wanted, r.member.Services.Update)
	if err != nil {
		return existing, err
	}
	return updated, nil
}

type writeFunc func(context.Context, *corev1.Service) error

// awaitingRelease asks for a refused address again for about a second. An API server
// frees a deleted Service's address only after watchers have heard of the deletion.
func awaitingRelease(create writeFunc) writeFunc {
	return func(ctx context.Context, service *corev1.Service) error {
		asksForAddress := len(service.Spec.ClusterIPs) > 0
		return retry.OnError(wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Steps: 7},
			func(err error) bool { return asksForAddress && refusesAddress(err) },
			func() error { return create(ctx, service) })
	}
}

func (r *reconciler) createDerived(ctx context.Context, i state.Import) (*corev1.Service, error) {
	if other := r.member.Services.Get(i.Target); other != nil && i.Derived == nil {
		return nil, conditions.Problemf(netv1alpha1.ReasonFailed,
			"create Service %s: an object that fleetnet did not make has the name; remove or rename it", i.Target)
	}
	return r.member.Services.CreateOneOf(ctx, i.Target, func(ctx context.Context, create func(context.Context, *corev1.Service) error) error {
		return tryAddresses(ctx, i, awaitingRelease(create))
	})
}

// tryAddresses tries each family as the primary, and asks for the addresses that the import last had.
func tryAddresses(ctx context.Context, i state.Import, create writeFunc) error {
	for _, spec := range addressChoices(i) {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: i.Target.Namespace, Name: i.Target.Name}, Spec: spec}
		shape(service, i)
		if _, err := orPreferClose(ctx, service, create); !refusesAddress(err) {
			return err
		}
	}
	return conditions.Problemf(netv1alpha1.ReasonIPFamilyNotSupported,
		"this cluster has no service range for the exported IP families %v", i.Service.IPFamilies)
}

// addressChoices lists the ways to address a new derived Service, best first.
func addressChoices(i state.Import) []corev1.ServiceSpec {
	if i.Service.Type == netv1alpha1.Headless {
		return []corev1.ServiceSpec{{ClusterIP: corev1.ClusterIPNone}}
	}
	var former []string
	if i.Standard != nil {
		former = i.Standard.Spec.IPs
	} else if i.Fleet != nil {
		former = i.Fleet.Status.IPs
	}
	var again corev1.ServiceSpec
	for _, ip := range former {
		if family := familyOf(ip); slices.Contains(i.Service.IPFamilies, family) {
			again.IPFamilies, again.ClusterIPs = append(again.IPFamilies, family), append(again.ClusterIPs, ip)
			again.ClusterIP = again.ClusterIPs[0]
		}
	}
	var choices []corev1.ServiceSpec
	if again.ClusterIP != "" {
		choices = append(choices, again)
	}
	for _, family := range i.Service.IPFamilies {
		choices = append(choices, corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{family}})
	}
	return choices
}

func familyOf(ip string) corev1.IPFamily {
	if utilnet.IsIPv6String(ip) {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

func refusesAddress(err error) bool {
	return refusesField(err, "spec.ipFamilies") || refusesField(err, "spec.clusterIP")
}

func refusesField(err error, prefix string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return false
	}
	return slices.ContainsFunc(status.Status().Details.Causes, func(c metav1.StatusCause) bool { return strings.HasPrefix(c.Field, prefix) })
}

// canBecome reports whether a Service can be updated, rather than replaced, to carry a service.
func canBecome(existing *corev1.Service, service netv1alpha1.MergedService) bool {
	if headless := existing.Spec.ClusterIP == corev1.ClusterIPNone; headless || service.Type == netv1alpha1.Headless {
		return headless && service.Type == netv1alpha1.Headless
	}
	return len(existing.Spec.IPFamilies) > 0 && slices.Contains(service.IPFamilies, existing.Spec.IPFamilies[0])
}

// shape sets what is ours to set, with the API server's defaults spelled out so
// that an unchanged Service compares equal. While a MultiClusterService names
// the import, the type and node ports are mcs's.
func shape(derived *corev1.Service, i state.Import) {
	imports.Mark(&derived.ObjectMeta, i.Key.Name)
	i.Remember(&derived.ObjectMeta)
	hideFromIstio(&derived.ObjectMeta, i.Service)

	spec, service := &derived.Spec, i.Service
	if !i.Claimed || spec.Type == "" {
		spec.Type = corev1.ServiceTypeClusterIP
	}
	spec.Selector, spec.ExternalIPs = nil, nil
	spec.Ports = portsOf(service.Ports, spec.Ports, spec.Type)
	spec.SessionAffinity = cmp.Or(service.SessionAffinity, corev1.ServiceAffinityNone)
	spec.SessionAffinityConfig = service.SessionAffinityConfig
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP && spec.SessionAffinityConfig == nil {
		timeout := corev1.DefaultClientIPServiceAffinitySeconds
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: &timeout}}
	}
	spec.InternalTrafficPolicy = new(cmp.Or(service.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster))
	shapeDistribution(derived, service.TrafficDistribution)

	switch {
	case service.Type == netv1alpha1.Headless:
	case len(service.IPFamilies) > 1:
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	default:
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
		spec.IPFamilies, spec.ClusterIPs = spec.IPFamilies[:1], spec.ClusterIPs[:min(len(spec.ClusterIPs), 1)]
	}
}

func portsOf(merged []netv1alpha1.ServicePort, existing []corev1.ServicePort, serviceType corev1.ServiceType) []corev1.ServicePort {
	var ports []corev1.ServicePort
	for _, p := range merged {
		port := corev1.ServicePort{Name: merge.PortName(merged, p), Protocol: p.Protocol, AppProtocol: p.AppProtocol, Port: p.Port}
		port.TargetPort = intstr.FromInt32(p.Port)
		old := slices.IndexFunc(existing, func(e corev1.ServicePort) bool { return e.Protocol == p.Protocol && e.Port == p.Port })
		if old >= 0 && serviceType != corev1.ServiceTypeClusterIP {
			port.NodePort = existing[old].NodePort
		}
		ports = append(ports, port)
	}
	return ports
}

func optional[T ~string](value T) *T {
	if value == "" {
		return nil
	}
	return &value
}

const (
	istioExportTo = "networking.istio.io/exportTo"
	istioNobody   = "~"
)

// hideFromIstio makes sidecars hand calls to a standard import on to kube-proxy. Istio skips slices that have the
// standard's service-name label, so it would otherwise take the derived Service for one without endpoints.
func hideFromIstio(derived *metav1.ObjectMeta, service netv1alpha1.MergedService) {
	_, isSet := derived.Annotations[istioExportTo]
	switch {
	case service.Standard && !isSet:
		metav1.SetMetaDataAnnotation(derived, istioExportTo, istioNobody)
	case !service.Standard && derived.Annotations[istioExportTo] == istioNobody:
		delete(derived.Annotations, istioExportTo)
	}
}
