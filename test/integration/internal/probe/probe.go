// Package probe reads an import the way its consumers do, by the labels and
// port names that Kubernetes defines, so that tests see what a client would.
package probe

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

// Derived returns the Service that carries an import.
func Derived(ctx context.Context, cluster client.Reader, namespace, name string) (*corev1.Service, error) {
	var services corev1.ServiceList
	if err := cluster.List(ctx, &services, client.InNamespace(namespace), client.MatchingLabels{netv1alpha1.LabelImport: name}); err != nil {
		return nil, err
	}
	if len(services.Items) != 1 {
		return nil, fmt.Errorf("%s/%s has %d derived Services", namespace, name, len(services.Items))
	}
	return &services.Items[0], nil
}

// Slices returns all of an import's slices, those hidden from kube-proxy too.
func Slices(ctx context.Context, cluster client.Reader, namespace, name string) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := cluster.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{netv1alpha1.LabelImport: name})
	return list.Items, err
}

// Backends returns, sorted, each "IP:port" to which kube-proxy would send calls to one port of an import.
func Backends(ctx context.Context, cluster client.Reader, namespace, name string, port int32) ([]string, error) {
	derived, err := Derived(ctx, cluster, namespace, name)
	if err != nil {
		return nil, err
	}
	return ServiceBackends(ctx, cluster, derived, port)
}

// ServiceBackends is Backends for any Service. A pod that is listed twice is returned twice.
func ServiceBackends(ctx context.Context, cluster client.Reader, service *corev1.Service, port int32) ([]string, error) {
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
	if i < 0 {
		return nil, fmt.Errorf("the Service %s/%s has no port %d", service.Namespace, service.Name, port)
	}
	var list discoveryv1.EndpointSliceList
	ofService := client.MatchingLabels{discoveryv1.LabelServiceName: service.Name}
	if err := cluster.List(ctx, &list, client.InNamespace(service.Namespace), ofService); err != nil {
		return nil, err
	}
	var backends []string
	for _, slice := range list.Items {
		for _, target := range slice.Ports {
			if ptr.Deref(target.Name, "") != service.Spec.Ports[i].Name {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) {
					backends = append(backends, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*target.Port))))
				}
			}
		}
	}
	slices.Sort(backends)
	return backends, nil
}

// Routes returns a check that calls to one port of an import go to exactly these backends.
func Routes(ctx context.Context, cluster client.Reader, namespace, name string, port int32, want ...string) func() error {
	want = slices.Sorted(slices.Values(want))
	return func() error {
		got, err := Backends(ctx, cluster, namespace, name, port)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("port %d of %s/%s goes to %v, want %v", port, namespace, name, got, want)
		}
		return err
	}
}

// Gone returns a check that an import has no derived Service and no slices.
func Gone(ctx context.Context, cluster client.Reader, namespace, name string) func() error {
	return func() error {
		for _, list := range []client.ObjectList{&corev1.ServiceList{}, &discoveryv1.EndpointSliceList{}} {
			if err := cluster.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels{netv1alpha1.LabelImport: name}); err != nil {
				return err
			}
			if left := meta.LenList(list); left > 0 {
				return fmt.Errorf("%s/%s still has a %T of %d", namespace, name, list, left)
			}
		}
		return nil
	}
}

// Condition returns an error unless there is a condition of that type, status
// and reason, whose message holds each of the phrases.
func Condition(conditions []metav1.Condition, conditionType string, status metav1.ConditionStatus, reason string, phrases ...string) error {
	c := meta.FindStatusCondition(conditions, conditionType)
	if c == nil || c.Status != status || c.Reason != reason {
		return fmt.Errorf("want %s=%s with reason %s, have %+v", conditionType, status, reason, conditions)
	}
	for _, phrase := range phrases {
		if !strings.Contains(c.Message, phrase) {
			return fmt.Errorf("the message of %s does not say %q: %s", conditionType, phrase, c.Message)
		}
	}
	return nil
}
