package state

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/internal/rules/overlap"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get
// +kubebuilder:rbac:groups=acn.azure.com,resources=nodenetworkconfigs,verbs=list

// surveySample is how many objects of a kind are read. Nearly any one of them would do.
const surveySample = 10

// ownNetwork is worked out when it is next needed: at start-up every node is a change.
type ownNetwork struct {
	survey overlap.Survey

	mu      sync.Mutex
	current *overlap.Network
}

// Guard returns the addresses that no other cluster can have, given the pod ranges that the hub has for this one.
func (c *Cluster) Guard(declared string) overlap.Guard {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.network.current == nil {
		c.network.current = new(overlap.NewNetwork(c.network.survey, c.Nodes.All()))
	}
	return c.network.current.Guard(declared)
}

// onGuardChange calls f when Guard may have a new answer.
func (c *Cluster) onGuardChange(f func()) {
	c.Nodes.Subscribe(func(old, current *corev1.Node) {
		if sameAddressing(old, current) {
			return
		}
		c.network.mu.Lock()
		c.network.current = nil
		c.network.mu.Unlock()
		f()
	})
}

// SurveyNetwork finds out what the nodes do not show of the pod network. Once is enough:
// to change a cluster's network plugin is to replace its pods, this one among them.
func (c *Cluster) SurveyNetwork(ctx context.Context) (err error) {
	if c.network.survey.Overlay, err = overlayRanges(ctx, c.Live); err != nil {
		return fmt.Errorf("read the pod range of Azure CNI Overlay: %w", err)
	}
	if c.network.survey.PodCIDRsUnused, err = podCIDRsUnused(ctx, c.Live); err != nil {
		return fmt.Errorf("compare the addresses of pods with their nodes' podCIDRs: %w", err)
	}
	return nil
}

// nodeNetworkConfig is the part that we read of what Azure CNI keeps for each node.
type nodeNetworkConfig struct {
	Status struct {
		NetworkContainers []struct {
			Type               string `json:"type"`
			SubnetAddressSpace string `json:"subnetAddressSpace"`
		} `json:"networkContainers"`
	} `json:"status"`
}

func overlayRanges(ctx context.Context, live client.Reader) (ranges []netip.Prefix, _ error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(schema.GroupVersionKind{Group: "acn.azure.com", Version: "v1alpha", Kind: "NodeNetworkConfigList"})
	err := live.List(ctx, list, client.InNamespace(metav1.NamespaceSystem), client.Limit(surveySample))
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, item := range list.Items {
		var config nodeNetworkConfig
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &config); err != nil {
			return nil, err
		}
		for _, container := range config.Status.NetworkContainers {
			if prefix, err := netip.ParsePrefix(container.SubnetAddressSpace); err == nil && container.Type == "overlay" {
				ranges = append(ranges, prefix.Masked())
			}
		}
	}
	return ranges, err
}

// podCIDRsUnused looks at pods of kube-system, such as CoreDNS's, which every cluster has.
func podCIDRsUnused(ctx context.Context, live client.Reader) (bool, error) {
	list := &discoveryv1.EndpointSliceList{}
	if err := live.List(ctx, list, client.InNamespace(metav1.NamespaceSystem), client.Limit(surveySample)); err != nil {
		return false, err
	}
	for _, slice := range list.Items {
		for _, pod := range slice.Endpoints[:min(len(slice.Endpoints), 2)] {
			address, err := netip.ParseAddr(pod.Addresses[0])
			if isPod := pod.TargetRef != nil && pod.TargetRef.Kind == "Pod"; err != nil || !isPod || pod.NodeName == nil {
				continue
			}
			node := &corev1.Node{}
			if err := live.Get(ctx, client.ObjectKey{Name: *pod.NodeName}, node); client.IgnoreNotFound(err) != nil {
				return false, err
			}
			if overlap.DisprovesPodCIDRs(address, node) {
				return true, nil
			}
		}
	}
	return false, nil
}
