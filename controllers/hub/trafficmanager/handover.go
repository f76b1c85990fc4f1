package trafficmanager

import (
	"slices"
	"strings"

	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// giveWay disables the endpoints of drained and stale members, and deletes those that retire, where another can serve.
// foreign are the endpoints that no backend owns.
func giveWay(all []*wish, foreign []tm.Endpoint) {
	foreignServes := slices.ContainsFunc(foreign, func(e tm.Endpoint) bool { return e.Enabled && e.MonitorStatus == tm.MonitorOnline })
	var retired []*wish
	for _, w := range all {
		if w.want == nil || w.action == park || w.reluctance() == 0 {
			continue
		}
		successors := slices.DeleteFunc(slices.Clone(all), func(other *wish) bool { return !w.givesWayTo(other) })
		isOnline := isEnabled(w.existing) && w.existing.MonitorStatus == tm.MonitorOnline
		needsProof := isOnline || w.action == retire // A deletion cannot be taken back.
		hasSuccessor := slices.ContainsFunc(successors, func(other *wish) bool { return !needsProof || other.wasProbed() })
		switch {
		case w.action != retire:
			w.want.Enabled = !hasSuccessor && !foreignServes
		case hasSuccessor:
			retired = append(retired, w)
		default:
			// The whole fleet may have moved to another hub. So a foreign endpoint replaces none, and what is disabled stays so if it can.
			w.want.Enabled = w.have.Enabled || !foreignServes && !slices.ContainsFunc(all, w.canBeReplacedBy)
		}
		w.awaitsProbe = w.want.Enabled && !hasSuccessor && len(successors) > 0
	}
	for _, w := range retired {
		w.want = nil
	}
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

func (w *wish) givesWayTo(other *wish) bool {
	mayFollowIt := w.action == retire && other.detached
	return !mayFollowIt && other.reluctance() < w.reluctance() && w.canBeReplacedBy(other)
}

// canBeReplacedBy counts only on an endpoint that Azure already answers with. That need not be healthy, but only no worse:
// where every probe fails, as with a wrong path, Azure answers with all endpoints, and a drain must still work.
func (w *wish) canBeReplacedBy(other *wish) bool {
	return other.isInService() && (other.seemsReady() || !w.seemsReady()) && (!other.failsProbe() || w.failsProbe())
}

func (w *wish) isInService() bool {
	return w.action != park && w.keepsTarget() && w.have.Enabled && w.lastProbe() != tm.MonitorStopped
}

// wasProbed goes by the start of the pass, like lastProbe. It takes a wish that is in service.
func (w *wish) wasProbed() bool {
	return isEnabled(w.existing) && strings.EqualFold(w.existing.PublicIP, w.have.PublicIP) && w.existing.MonitorStatus != tm.MonitorChecking
}

func (w *wish) seemsReady() bool {
	if w.record == nil {
		return w.lastProbe() == tm.MonitorOnline
	}
	return w.hasReadyPod
}

// holdForReplacements leaves the endpoints that are to go as they are, while the name depends on them and another is on its way.
func holdForReplacements(all []*wish, foreign []tm.Endpoint) {
	var staying []string // their probes' outcomes
	for _, e := range foreign {
		if e.Enabled && e.MonitorStatus != tm.MonitorStopped {
			staying = append(staying, e.MonitorStatus)
		}
	}
	var coming, going []*wish
	for _, w := range all {
		switch {
		case w.isInService():
			staying = append(staying, w.lastProbe())
		case w.isOnItsWay():
			coming = append(coming, w)
		case isEnabled(w.have) && !isEnabled(w.want) && w.lastProbe() != tm.MonitorStopped:
			going = append(going, w)
		}
	}
	for _, w := range going {
		if slices.ContainsFunc(staying, func(probe string) bool { return !tm.FailsProbes(probe) || w.failsProbe() }) {
			continue
		}
		// Even what cannot wait does so for the few seconds in which a failed write is only a retry away.
		isAwaited := func(other *wish) bool { return w.canWait || other.writeFault != nil && other.writeFault.passing }
		if i := slices.IndexFunc(coming, isAwaited); i >= 0 {
			w.want, w.heldFor = w.have, coming[i]
		}
	}
}

// isOnItsWay takes a wish that is not in service. It holds even if Azure refuses a call, as it does until a new role takes effect.
func (w *wish) isOnItsWay() bool {
	if w.action == keep && w.have == nil {
		return !w.stale
	}
	return isEnabled(w.want) && (!w.keepsTarget() || !w.have.Enabled)
}

// isEnabled takes nil for no endpoint.
func isEnabled(e *tm.Endpoint) bool { return e != nil && e.Enabled }
