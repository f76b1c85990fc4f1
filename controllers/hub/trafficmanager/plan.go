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
	// writeFault is why this pass could not write the endpoint.
	writeFault *finding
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
	// awaitsProbe is true if the endpoint will give way once another has passed its first probe.
	awaitsProbe bool
	// heldFor is the replacement that an endpoint waits for before it goes.
	heldFor *wish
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
	giveWay(all, foreign)
	for i, b := range backends {
		shareWeight(b.weight, wishes[i])
	}
	holdForReplacements(all, foreign)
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
	case c.action == park && w.have != nil:
		w.want = &tm.Endpoint{Name: c.name, PublicIP: w.have.PublicIP, Weight: w.have.Weight}
	}
	return w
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
		if w.want == nil || w.action == park {
			continue
		}
		if ofAll += w.exportWeight(); w.want.Enabled {
			ofEnabled, someUnknown = ofEnabled+w.exportWeight(), someUnknown || w.exportWeight() == 0
		}
	}
	for _, w := range wishes {
		switch {
		case w.want == nil, w.action == park:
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
func nextWrite(wishes []*wish) *wish {
	unmet := slices.DeleteFunc(slices.Clone(wishes), func(w *wish) bool { return w.isMet() || w.writeFault != nil })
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
