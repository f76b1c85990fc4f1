package install_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// addOverlayNode adds a Node as AKS labels it with Azure CNI Overlay.
func addOverlayNode(t *testing.T, cluster *localfleet.Cluster, address string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: named("", "aks-system-0")}
	node.Labels = map[string]string{"kubernetes.azure.com/cluster": "MC_group", "kubernetes.azure.com/podnetwork-type": "overlay"}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
	fleettest.Must(t, cluster.Create(ctx, node))
	return node
}

func wantNodesExported(t *testing.T, cluster *localfleet.Cluster, namespace string, want bool) {
	t.Helper()
	agent := get(t, cluster, &appsv1.Deployment{ObjectMeta: named(namespace, manifests.ServiceAccountName("member-net"))})
	if args := agent.Spec.Template.Spec.Containers[0].Args; slices.Contains(args, "--default-endpoints=nodes") != want {
		t.Errorf("want nodes exported: %t, but member-net of %s has %q", want, cluster.Name, args)
	}
}

func TestInstallersExportTheNodesOfANewOverlayMember(t *testing.T) {
	t.Parallel()
	hub, west := addCluster(t, "overlay-hub"), addCluster(t, "overlay-west")
	user, step := newTerminal(t, hub, west, ""), steps(t)
	const (
		chart    = "helm upgrade --install fleetnet charts/fleetnet-member -n charted --create-namespace --set memberName=west"
		join     = "join --hub-context hub --image-tag v1 --wait=false --timeout 2m"
		joinHub  = join + " --context hub"
		samePods = " --pod-ranges 10.244.0.0/16"
	)

	step("the chart leaves a member as it is until it is asked", func(t *testing.T) {
		user.shell(t, chart).succeeds(t).without(t, "nodes")
		addOverlayNode(t, west, "10.1.0.4")
		user.shell(t, chart).succeeds(t, "WARNING: the cluster uses Azure CNI Overlay", "defaultEndpoints=nodes")
		wantNodesExported(t, west, "charted", false)
		user.shell(t, chart+" --set defaultEndpoints=nodes").succeeds(t)
		user.shell(t, chart+" --reset-values").succeeds(t, "exports its nodes")
		wantNodesExported(t, west, "charted", true)
		user.shell(t, chart+" --set image.tag=v0.1.0").fails(t, "cannot export nodes")
		user.shell(t, "helm uninstall fleetnet -n charted").succeeds(t)
	})

	step("the chart chooses for a new member", func(t *testing.T) {
		const flag, dryRun = "--default-endpoints=nodes", chart + " --dry-run=server"
		user.shell(t, dryRun).succeeds(t, flag)
		user.shell(t, dryRun+" --set defaultEndpoints=pods").succeeds(t).without(t, flag)
		user.shell(t, dryRun+" --set image.tag=v0.1.0").succeeds(t, "WARNING").without(t, flag)

		kubenet := &corev1.Node{ObjectMeta: named("", "aks-kubenet-0"), Spec: corev1.NodeSpec{PodCIDR: "10.244.0.0/24"}}
		fleettest.Must(t, hub.Create(ctx, kubenet))
		user.shell(t, dryRun+" --kube-context hub").succeeds(t).without(t, flag)
		user.shell(t, "kubectl --context hub label node aks-kubenet-0 kubernetes.azure.com/cluster=MC_group").succeeds(t)
		user.shell(t, dryRun+" --kube-context hub").succeeds(t, flag)
		fleettest.Delete(t, hub, kubenet)
	})

	step("join leaves a member as it is until it is asked", func(t *testing.T) {
		joined := make(chan result)
		go func() { joined <- user.plugin(joinHub + samePods) }()
		runProgram(t, hub, manifests.HubNamespace, "membership")
		(<-joined).succeeds(t)
		addOverlayNode(t, hub, "10.2.0.4")
		user.plugin(joinHub).succeeds(t, "Warning: context hub uses Azure CNI Overlay", "--default-endpoints nodes")
		wantNodesExported(t, hub, manifests.MemberNamespace, false)
	})

	step("join chooses for a new member, which may share its pod range", func(t *testing.T) {
		user.plugin(join+samePods+" --default-endpoints pods").fails(t, "overlaps 10.244.0.0/16 of member hub", "--default-endpoints nodes")
		user.plugin(join+samePods).fails(t, "10.1.0.4", "--node-ranges")
		user.plugin(join+samePods+" --node-ranges 10.0.0.0/8").fails(t, "node range 10.0.0.0/8 overlaps", "correct --node-ranges")
		user.plugin(join+samePods+" --node-ranges 10.1.0.0/24").succeeds(t, "it will export its nodes")
		user.plugin(join).succeeds(t).without(t, "Overlay")
		wantNodesExported(t, west, manifests.MemberNamespace, true)
		declared := get(t, hub, localfleet.Namespace("fleet-member-west")).Annotations
		if declared[netv1alpha1.AnnotationNodeRanges] != "10.1.0.0/24" || declared[memberstatus.AnnotationOverlay] != "Azure CNI Overlay" {
			t.Errorf("the hub has %v", declared)
		}
		user.plugin(join+" --image-tag v0.1.0").fails(t, "cannot export nodes")
		user.plugin(join+" --default-endpoints pods").fails(t, "of member hub")
	})

	step("join switches a member that asks", func(t *testing.T) {
		user.plugin(joinHub+" --default-endpoints nodes").fails(t, "10.2.0.4", "--node-ranges")
		user.plugin(joinHub + " --default-endpoints nodes --node-ranges 10.2.0.0/24").succeeds(t)
		wantNodesExported(t, hub, manifests.MemberNamespace, true)
		user.plugin(join + " --default-endpoints pods").succeeds(t)
		wantNodesExported(t, west, manifests.MemberNamespace, false)
	})
}
