// Package drainprobe finds out, for package draincheck, whether a member's slices follow a drain or its end.
package drainprobe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/controllers/member/internal/imports"
	"github.com/fleetnet/fleetnet/controllers/member/internal/state"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
	"github.com/fleetnet/fleetnet/internal/fleet/hubrecovery"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/loop"
)

// passes is two because a slice that gains one port gives up another only in the next pass.
const passes = 2

// Prober makes the probes of one member.
type Prober struct {
	Member *state.Cluster
	// Writers are the controllers that write imported slices.
	Writers []loop.Attempter
}

// NewProbe returns the probe for a check.
func (p *Prober) NewProbe(check draincheck.Check) draincheck.Probe {
	caughtUp := false
	return func(ctx context.Context) (waiting, kept []draincheck.Finding, _ error) {
		hub := p.Member.Hub()
		if hub == nil {
			return nil, nil, errors.New("member-net is still connecting to the hub")
		}
		// The hub wrote its answers before the check, but they come on another watch.
		if !caughtUp {
			if err := hub.Imports.CatchUp(ctx, hub.Key.Namespace); err != nil {
				return nil, nil, err
			}
			caughtUp = true
		}
		// What is known to wait is left to the controller's own retries.
		if waiting = p.waiting(check); len(waiting) > 0 {
			return waiting, nil, nil
		}
		for _, writer := range slices.Repeat(p.Writers, passes) {
			if err := writer.AttemptAll(ctx); err != nil {
				return nil, nil, err
			}
		}
		return p.waiting(check), p.kept(check), nil
	}
}

func (p *Prober) waiting(check draincheck.Check) (waiting []draincheck.Finding) {
	// Of several causes it is always the same one that is named, so that the reply stays as it is.
	failures := map[types.NamespacedName]string{}
	for _, write := range p.Member.FailingSlices.All() {
		failures[write.Service] = max(failures[write.Service], write.Cause)
	}
	for _, write := range p.Member.FailingFills.All() {
		imported := types.NamespacedName{Namespace: write.Service.Namespace, Name: p.Member.LastFill(write.Service).Import}
		failures[imported] = max(failures[imported], write.Cause)
	}
	for key := range sets.New(p.Member.ImportKeys()...) {
		if cause := whyNotMoved(p.Member.Import(key).Import, check, failures[key]); cause != "" {
			waiting = append(waiting, draincheck.Finding{Object: "import " + key.String(), Cause: cause})
		}
	}
	return waiting
}

// whyNotMoved returns "" for an import that follows the check's member, or has nothing of it.
func whyNotMoved(i imports.Import, check draincheck.Check, writeFailure string) string {
	exporter := hubrecovery.IndexOfCluster(i.Service, check.Member)
	hasItsSlices := slices.ContainsFunc(i.Slices, func(s *discoveryv1.EndpointSlice) bool { return imports.SourceOf(s) == check.Member })
	if exporter < 0 && !hasItsSlices {
		return ""
	}
	hubFailure := i.Recovery.HubFailure(i.Key, func(record hubrecovery.Record) bool { return record == hubrecovery.Answer })
	isOutdated := exporter >= 0 && i.Service.Clusters[exporter].Draining != check.Draining
	isUnpublished := i.Recovery.Members[check.Member] != hubrecovery.Synced ||
		i.Recovery.Unpublished[check.Member].Has(i.Key, hubrecovery.Export)
	switch {
	case hubFailure != "":
		return "the hub cannot write its answer: " + hubFailure
	case !i.Decided:
		return "it keeps what it had until the hub has heard from all of its exporters"
	case isOutdated && isUnpublished:
		return "it keeps what it had until " + check.Member + " has published its export to this hub"
	case isOutdated:
		return "the hub's answer does not show the change; check that the hub's CRDs are as new as hub-net"
	}
	return writeFailure
}

// kept lists the imports and the filled Services that still send calls to a drained member.
func (p *Prober) kept(check draincheck.Check) (kept []draincheck.Finding) {
	if !check.Draining {
		return nil
	}
	for _, slice := range p.Member.Slices.All() {
		if imports.IsManagedByUs(slice) && imports.SourceOf(slice) == check.Member && takesCalls(slice) {
			kept = append(kept, draincheck.Finding{Object: userOf(slice)})
		}
	}
	return kept
}

func takesCalls(slice *discoveryv1.EndpointSlice) bool {
	role := cmp.Or(netv1alpha1.Traffic(slice.Labels[netv1alpha1.LabelTraffic]), netv1alpha1.TrafficActive)
	return role == netv1alpha1.TrafficActive &&
		slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return records.Ready(e.Conditions) })
}

func userOf(slice *discoveryv1.EndpointSlice) string {
	if filled := slice.Labels[netv1alpha1.LabelFilledService]; filled != "" {
		return "Service " + slice.Namespace + "/" + filled
	}
	key, _ := imports.Of(slice)
	return "import " + key.String()
}
