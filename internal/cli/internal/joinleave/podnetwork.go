package joinleave

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/internal/text"
)

// networkFlags decide which of a member's addresses the hub admits, and keeps others from declaring.
var networkFlags = []string{"pod-ranges", "node-ranges", "default-endpoints"}

func (c Clusters) readNodes(ctx context.Context) (podnetwork.Nodes, error) {
	nodes, err := podnetwork.ReadNodes(ctx, c.Member)
	if apierrors.IsForbidden(err) {
		c.Progress("Warning: you may not list the nodes of context %s; if it is on an overlay, it needs --default-endpoints nodes",
			c.Member.Context)
		return nil, nil
	}
	return nodes, c.Member.Wrap(err)
}

// presentEndpoints returns what a member exports by default now, or "" for a cluster that is no member yet.
func presentEndpoints(installed installation, stored *Settings, registered *registration) string {
	switch {
	case installed.agent != nil:
		return observed.DefaultEndpoints(installed.agent)
	case stored != nil && stored.DefaultEndpoints != "":
		return stored.DefaultEndpoints
	case registered.membership.Name != "" && memberstatus.ExportsNodes(registered.namespace.Annotations):
		return memberstatus.Nodes
	case stored != nil, len(registered.membership.Status.AgentStatus) > 0, registered.declares(netv1alpha1.AnnotationEndpoints):
		return memberstatus.Pods
	}
	return ""
}

// chooseEndpoints is for a join without --default-endpoints. A member keeps what it has.
func (c Clusters) chooseEndpoints(present string, network podnetwork.Kind, tag string) string {
	switch {
	case present == memberstatus.Nodes:
		return present
	case !network.IsOverlay():
		return memberstatus.Pods
	case present == "" && manifests.CanExportNodes(tag):
		c.Progress("Context %s uses %s, so it will export its nodes' addresses", c.Member.Context, network)
		return memberstatus.Nodes
	}
	c.Progress("Warning: context %s uses %s, but exports its pods' addresses, which other clusters cannot reach; "+
		"to export its nodes, use --default-endpoints nodes, or the chart's value defaultEndpoints", c.Member.Context, network)
	return memberstatus.Pods
}

// checkNodesAreDeclared finds the ranges with which the hub would refuse the nodes that the member exports.
func checkNodesAreDeclared(settings Settings, nodes podnetwork.Nodes) error {
	declared, _ := admission.ParseCIDRs(slices.Concat(settings.PodRanges, settings.NodeRanges)...) // Complete has checked them.
	if outside := nodes.Outside(declared); settings.exportsNodes() && len(declared) > 0 && len(outside) > 0 {
		return fmt.Errorf("the member exports nodes, but the hub would refuse those outside its declared ranges (%s); "+
			"give the nodes' subnets with --node-ranges", text.Few(outside, 3))
	}
	return nil
}

func (c Clusters) refuseOverlap(ctx context.Context, name string, settings Settings) error {
	var namespaces corev1.NamespaceList
	if err := c.Hub.List(ctx, &namespaces); err != nil {
		return c.Hub.Wrap(err)
	}
	ours, _ := memberstatus.ExclusiveRanges(settings.annotations()) // Complete has checked them.
	if overlap := ours.FirstOverlap(names.MemberNamespace(name), namespaces.Items); overlap != nil {
		return errors.New(overlap.WithRemedy(memberstatus.RangeSettings{
			PodRanges: "--pod-ranges", NodeRanges: "--node-ranges", ExportNodes: "add --default-endpoints nodes and --node-ranges",
		}))
	}
	return nil
}

// planNetwork settles what the member exports, and refuses a change to its ranges with which that would not work.
func (c Clusters) planNetwork(ctx context.Context, plan *Plan, flags *SettingsFlags, settings *Settings, present string) error {
	nodes, err := c.readNodes(ctx)
	if err != nil {
		return err
	}
	if plan.network = nodes.Kind(); !flags.flags.Changed("default-endpoints") {
		settings.DefaultEndpoints = c.chooseEndpoints(present, plan.network, settings.Tag)
	}
	undeclared := checkNodesAreDeclared(*settings, nodes)
	switch changed := slices.ContainsFunc(networkFlags, flags.flags.Changed); {
	case undeclared != nil && (changed || present == ""):
		return undeclared
	case undeclared != nil:
		// A join that only repairs must go through.
		c.Progress("Warning: %v", undeclared)
	case changed && !plan.isNewcomer:
		// The hub holds back a newcomer whose ranges overlap, but takes a member's new ranges as they are.
		return c.refuseOverlap(ctx, plan.name, *settings)
	}
	return nil
}
