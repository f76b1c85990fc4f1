//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/fleetnet/fleetnet/internal/text"
)

// overlayPods is the pod range of every cluster on an overlay, as on AKS.
var overlayPods = pair{"10.244.0.0/16", "fd00:244::/56"}

// pair is an address or a range in both families.
type pair struct{ V4, V6 string }

func (p pair) String() string { return p.V4 + "," + p.V6 }

func pairOf(v4, v6 string, numbers ...any) pair {
	return pair{fmt.Sprintf(v4, numbers...), fmt.Sprintf(v6, numbers...)}
}

func (c cluster) Subnet() pair     { return pairOf("10.%d.0.0/20", "fd00:%d:0:1::/64", c.N) }
func (c cluster) NodeSubnet() pair { return pairOf("10.%d.0.0/24", "fd00:%d::/64", c.N) }
func (c cluster) Gateway() pair    { return pairOf("10.%d.0.1", "fd00:%d::1", c.N) }
func (c cluster) Services() pair   { return pairOf("172.16.%d.0/24", "fd00:16:%d::/112", c.N) }
func (c cluster) DNS() string      { return fmt.Sprintf("172.16.%d.10", c.N) }

// Pods is the range of all the cluster's pods.
func (c cluster) Pods() pair {
	if c.Overlay {
		return overlayPods
	}
	return pairOf("10.%d.1.0/24", "fd00:%d:0:1::/64", c.N)
}

// node is one of a cluster's nodes. The first also runs the control plane.
type node struct {
	cluster
	index int
}

// Nodes gives a cluster on an overlay two, since there it matters which node a pod is on.
func (c cluster) Nodes() []node {
	if c.Overlay {
		return []node{{c, 0}, {c, 1}}
	}
	return []node{{c, 0}}
}

// ControlPlane is the node that has the API server.
func (c cluster) ControlPlane() node { return node{c, 0} }

// ID names the node's network namespace and its folders. The first node's is the cluster's name.
func (n node) ID() string { return n.Name + n.suffix() }

func (n node) hostname() string { return n.Name + "-node" + n.suffix() }

func (n node) suffix() string {
	if n.index == 0 {
		return ""
	}
	return fmt.Sprint("-", n.index+1)
}

func (n node) Address() pair { return pairOf("10.%d.0.%d", "fd00:%d::%d", n.N, 4+n.index) }

// OwnPods is the node's part of the cluster's pod range.
func (n node) OwnPods() pair {
	if n.Overlay {
		return pairOf("10.244.%d.0/24", "fd00:244:0:%d::/64", n.index)
	}
	return n.Pods()
}

// Siblings are the cluster's other nodes.
func (n node) Siblings() []node { return slices.Delete(n.Nodes(), n.index, n.index+1) }

// putOnOverlay changes the network of the clusters in a list of names.
func putOnOverlay(list string) error {
	for _, name := range text.List(list) {
		i := slices.IndexFunc(clusters, func(c cluster) bool { return c.Name == name })
		if i < 0 {
			return fmt.Errorf("-overlay: no cluster is called %s; they are %s and %s", name, clusters[0].Name, clusters[1].Name)
		}
		clusters[i].Overlay = true
	}
	return nil
}

// connect makes a cluster's subnet in the router, and a network namespace in that subnet for each node.
func (o options) connect(ctx context.Context, c cluster) error {
	script, err := o.render(c.ControlPlane(), "connect.sh")
	if err != nil {
		return err
	}
	return quietly(ctx, script, "sh", "-e")
}
