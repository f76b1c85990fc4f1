package trafficmanager

import (
	"cmp"
	"slices"
	"strings"

	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// candidate is a judged claim.
type candidate struct {
	claim
	verdict
}

// backendPlan is one backend's part in a profile.
type backendPlan struct {
	weight     int64
	candidates []*candidate
}

// wish is a candidate's endpoint as Azure has it and as it should be. Either may be nil.
type wish struct {
	*candidate
	have, want *tm.Endpoint
	// rival is another endpoint that has the candidate's public IP. Azure allows only one.
	rival string
	// weightFrozen is true if the endpoint keeps its weight because another export's is not known.
	weightFrozen bool
}

// plan returns the wishes of each backend, given all of a profile's endpoints.
func plan(backends []backendPlan, endpoints []tm.Endpoint) [][]*wish {
	wishes, foreign := make([][]*wish, len(backends)), slices.Clone(endpoints)
	for i, b := range backends {
		for _, c := range b.candidates {
			wishes[i] = append(wishes[i], wishOf(c, endpoints))
			foreign = slices.DeleteFunc(foreign, func(e tm.Endpoint) bool { return e.Name == c.name })
		}
	}
	all := slices.Concat(wishes...)
	foreignServes := slices.ContainsFunc(foreign, func(e tm.Endpoint) bool { return e.Enabled && e.MonitorStatus == tm.MonitorOnline })
	for _, w := range all {
		if w.want != nil && w.reluctance() > 0 {
			w.want.Enabled = !foreignServes && !slices.ContainsFunc(all, w.givesWayTo)
		}
	}
	for _, w := range all {
		if w.action == retire && w.want != nil && !w.want.Enabled {
			w.want = nil
		}
	}
	for i, b := range backends {
		shareWeight(b.weight, wishes[i])
	}
	return wishes
}

func wishOf(c *candidate, endpoints []tm.Endpoint) *wish {
	w := &wish{candidate: c}
	for _, e := range endpoints {
		if e.Name == c.name {
			w.have = &e
		} else if c.action == serve && strings.EqualFold(e.PublicIP, c.publicIP) {
			w.rival = e.Name
		}
	}
	switch {
	case c.action == serve && w.rival == "":
		w.want = &tm.Endpoint{Name: c.name, PublicIP: c.publicIP, Enabled: true}
	case (c.action == keep || c.action == retire) && w.have != nil:
		w.want = &tm.Endpoint{Name: c.name, PublicIP: w.have.PublicIP, Enabled: true}
	}
	return w
}

// reluctance orders endpoints as importers order exporters: the live, then the drained, then the stale.
func (w *wish) reluctance() (rank int) {
	// A hub that has lost its data does not know why the endpoint was disabled.
	disabledByFormerHub := w.record == nil && w.existing != nil && !w.existing.Enabled
	if w.stale || w.action == retire || disabledByFormerHub {
		rank += 2
	}
	if w.drained {
		rank++
	}
	return rank
}

// givesWayTo counts only on an endpoint that Azure already answers with. That need not be healthy, but only no worse:
// where every probe fails, as with a wrong path, Azure answers with all endpoints, and a drain must still work.
func (w *wish) givesWayTo(other *wish) bool {
	isInService := other.want != nil && other.have != nil && other.have.Enabled
	mayFollowIt := w.action == retire && other.detached
	return isInService && !mayFollowIt && other.reluctance() < w.reluctance() &&
		(other.seemsReady() || !w.seemsReady()) && (!other.failsProbe() || w.failsProbe())
}

func (w *wish) seemsReady() bool {
	if w.record == nil {
		return w.lastProbe() == tm.MonitorOnline
	}
	return w.hasReadyPod
}

func (w *wish) failsProbe() bool { return tm.FailsProbes(w.lastProbe()) }

// lastProbe is as of the start of the pass, and outlasts an endpoint's being disabled.
// Otherwise disabling one would take away the reason for it, and it would be enabled and disabled in turns.
func (w *wish) lastProbe() string {
	if w.existing != nil && w.existing.Enabled {
		return w.existing.MonitorStatus
	}
	return w.last.MonitorStatus
}

func (w *wish) monitorStatus() string {
	if w.have != nil && w.have.Enabled {
		return w.have.MonitorStatus
	}
	return w.lastProbe()
}

// shareWeight divides a backend's weight among its enabled endpoints, so that a drain does not shift calls to other backends.
// A disabled endpoint has the weight that it will get back.
func shareWeight(total int64, wishes []*wish) {
	var ofEnabled, ofAll int64
	someUnknown := false
	for _, w := range wishes {
		if w.want == nil {
			continue
		}
		if ofAll += w.exportWeight(); w.want.Enabled {
			ofEnabled, someUnknown = ofEnabled+w.exportWeight(), someUnknown || w.exportWeight() == 0
		}
	}
	for _, w := range wishes {
		switch {
		case w.want == nil:
		case w.have != nil && (someUnknown || w.exportWeight() == 0):
			w.want.Weight, w.weightFrozen = w.have.Weight, w.exportWeight() > 0
		case w.want.Enabled:
			w.want.Weight = divideRoundingUp(total*w.exportWeight(), ofEnabled)
		default:
			w.want.Weight = divideRoundingUp(total*w.exportWeight(), ofAll)
		}
	}
}

func divideRoundingUp(a, b int64) int64 { return (a + b - 1) / b }

func (w *wish) isMet() bool {
	if w.have == nil || w.want == nil {
		return w.have == nil && w.want == nil
	}
	return w.keepsTarget() && w.have.Weight == w.want.Weight && w.have.Enabled == w.want.Enabled
}

func (w *wish) keepsTarget() bool {
	return w.have != nil && w.want != nil && strings.EqualFold(w.have.PublicIP, w.want.PublicIP)
}

// nextWrite returns the most urgent of the wishes that are not met, or nil. What gives the name
// an answer comes before what takes one away, so that it resolves throughout.
func nextWrite(wishes []*wish, skip func(*wish) bool) *wish {
	unmet := slices.DeleteFunc(slices.Clone(wishes), func(w *wish) bool { return w.isMet() || skip(w) })
	if len(unmet) == 0 {
		return nil
	}
	const enabling, changing, disabling, deleting = 0, 1, 2, 3
	stage := func(w *wish) int {
		switch {
		case w.want == nil:
			return deleting
		case !w.want.Enabled:
			return disabling
		case w.have != nil && w.have.Enabled:
			return changing
		}
		return enabling
	}
	return slices.MinFunc(unmet, func(a, b *wish) int {
		return cmp.Or(cmp.Compare(stage(a), stage(b)), cmp.Compare(a.reluctance(), b.reluctance()))
	})
}
