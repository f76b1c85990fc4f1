package fillservice

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/rules/merge"
)

// ParsePorts reads ports of the form [NAME:]NUMBER[/PROTOCOL].
func ParsePorts(typed []string) (ports []netv1alpha1.ServicePort, _ error) {
	for _, text := range typed {
		port, err := parsePort(text)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q: %w", text, err)
		case port.Name == "" && len(typed) > 1:
			return nil, fmt.Errorf("%q: each of several ports needs the name that it has in the exported Service, as in http:80", text)
		case slices.ContainsFunc(ports, func(p netv1alpha1.ServicePort) bool {
			return p.Name == port.Name || p.Port == port.Port && p.Protocol == port.Protocol
		}):
			return nil, fmt.Errorf("%q: an earlier port has that name or number", text)
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func parsePort(text string) (port netv1alpha1.ServicePort, _ error) {
	text, protocol, hasProtocol := strings.Cut(strings.ToLower(text), "/")
	if port.Protocol = corev1.ProtocolTCP; hasProtocol {
		port.Protocol = corev1.Protocol(strings.ToUpper(protocol))
	}
	if !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, port.Protocol) {
		return port, errors.New("the protocol must be TCP, UDP or SCTP")
	}
	if name, number, hasName := strings.Cut(text, ":"); hasName {
		if _, err := strconv.Atoi(name); err == nil {
			return port, errors.New("write [NAME:]NUMBER, without a target port: each exporter has its own")
		}
		if len(validation.IsDNS1123Label(name)) > 0 {
			return port, errors.New("a port's name has only letters, digits and hyphens")
		}
		port.Name, text = name, number
	}
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return port, errors.New("write [NAME:]NUMBER[/PROTOCOL], with a number from 1 to 65535")
	}
	port.Port = int32(number)
	return port, nil
}

// newService returns a Service without a selector, which callers can use as they would the exported one.
func newService(key types.NamespacedName, like netv1alpha1.ServiceProperties) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	spec := &service.Spec
	for _, port := range like.Ports {
		spec.Ports = append(spec.Ports, corev1.ServicePort{
			Name: merge.PortName(like.Ports, port), Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port,
			TargetPort: intstr.FromInt32(port.Port), // Only a selector gives this a meaning.
		})
	}
	if like.Type == netv1alpha1.Headless {
		spec.ClusterIP = corev1.ClusterIPNone
	}
	if like.SessionAffinity == corev1.ServiceAffinityClientIP {
		spec.SessionAffinity, spec.SessionAffinityConfig = like.SessionAffinity, like.SessionAffinityConfig
	}
	if like.TrafficDistribution != "" {
		spec.TrafficDistribution = &like.TrafficDistribution
	}
	// This cluster may lack one of two families.
	if len(like.IPFamilies) > 1 {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	} else {
		spec.IPFamilies = like.IPFamilies
	}
	return service
}

// propertiesOf returns what a derived Service shows of its import.
func propertiesOf(derived *corev1.Service) netv1alpha1.ServiceProperties {
	spec := derived.Spec
	properties := netv1alpha1.ServiceProperties{
		Type: netv1alpha1.ClusterSetIP, SessionAffinity: spec.SessionAffinity, SessionAffinityConfig: spec.SessionAffinityConfig,
		IPFamilies: spec.IPFamilies, TrafficDistribution: ptr.Deref(spec.TrafficDistribution, ""),
	}
	if spec.ClusterIP == corev1.ClusterIPNone {
		properties.Type = netv1alpha1.Headless
	}
	for _, port := range spec.Ports {
		properties.Ports = append(properties.Ports,
			netv1alpha1.ServicePort{Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port})
	}
	return properties
}

// refuse returns why an existing Service is not to be annotated. The command changes nothing else of it.
func (r Request) refuse(existing *corev1.Service) error {
	isMissing := func(wanted netv1alpha1.ServicePort) bool {
		return !slices.ContainsFunc(existing.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Port == wanted.Port && p.Protocol == wanted.Protocol && (wanted.Name == "" || p.Name == wanted.Name)
		})
	}
	const editIt = "edit the Service, or choose another name with --name"
	switch {
	case existing.DeletionTimestamp != nil:
		return errors.New("it is being deleted")
	case existing.Labels[netv1alpha1.LabelImport] != "" && strings.HasPrefix(existing.Name, names.DerivedPrefix):
		return errors.New("it is a derived Service, which fleetnet keeps; choose another name with --name")
	case existing.Spec.Type == corev1.ServiceTypeExternalName:
		return errors.New("it is of type ExternalName, and so has no endpoints to fill; " + editIt)
	case r.Headless != nil && *r.Headless != (existing.Spec.ClusterIP == corev1.ClusterIPNone):
		return errors.New("it differs from --headless, which cannot be changed; delete the Service, or choose another name with --name")
	case slices.ContainsFunc(r.Ports, isMissing):
		return errors.New("its ports differ from --port; " + editIt)
	}
	return nil
}

func (r Request) annotate(service *corev1.Service) {
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, netv1alpha1.AnnotationImport, r.Import.Name)
	if r.Clusters == nil {
		return
	}
	delete(service.Annotations, netv1alpha1.AnnotationImportClusters)
	if len(*r.Clusters) > 0 {
		service.Annotations[netv1alpha1.AnnotationImportClusters] = strings.Join(*r.Clusters, ",")
	}
}
