package trafficmanager

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// backendOutcome is where a backend stands after a pass.
type backendOutcome struct {
	*backend
	// unknown is true if Azure could not be read.
	unknown bool
	wishes  []*wish
	// fault concerns the whole backend. writeFaults are by endpoint name.
	fault       *finding
	writeFaults map[string]*finding
}

// syncBackends takes the backends sorted by age.
func (p *pass) syncBackends(ctx context.Context, ofProfile profileOutcome, backends []*backend) []backendOutcome {
	outcomes, inAzure := make([]backendOutcome, len(backends)), ofProfile.inAzure
	if inAzure == nil {
		fault := invalidf("there is no TrafficManagerProfile %s; create it", p.key)
		if ofProfile.fault != nil {
			fault = ofProfile.fault.about("profile " + p.key.Name + " is not programmed")
		}
		for i, b := range backends {
			outcomes[i] = backendOutcome{backend: b, unknown: ofProfile.unknown, fault: fault}
		}
		return outcomes
	}

	w := endpointWriter{pass: p, profile: inAzure, owners: map[string]*backend{}, faults: map[string]*finding{}}
	for i, b := range backends {
		owned := slices.DeleteFunc(slices.Clone(inAzure.Endpoints), func(e tm.Endpoint) bool { return ownerOf(e, backends) != b })
		outcomes[i] = backendOutcome{backend: b, writeFaults: w.faults}
		if isAdopting := len(owned) > 0 && b.DeletionTimestamp == nil; isAdopting {
			if err := protect(ctx, p.backends, b, netv1beta1.FinalizerBackend); err != nil {
				outcomes[i].fault = p.failed(err)
			}
		}
		candidates := p.candidatesOf(ctx, b, owned)
		for _, c := range candidates {
			w.owners[c.name] = b
		}
		w.plans = append(w.plans, backendPlan{weight: weightOf(b), candidates: candidates})
	}
	for i, wishes := range w.converge(ctx) {
		outcomes[i].wishes = wishes
		if slices.ContainsFunc(wishes, (*wish).isUnsettled) {
			p.lookAgainBy(time.Now().Add(unsettledPoll))
		}
	}
	return outcomes
}

// isUnsettled reports whether a change in Azure alone, such as a probe's first outcome or a new DNS label, may be due.
func (w *wish) isUnsettled() bool {
	return w.finding != nil || w.reluctance() > 0 || w.monitorStatus() == tm.MonitorChecking
}

// endpointWriter makes one pass's writes to the endpoints of a profile.
type endpointWriter struct {
	*pass
	profile *tm.Profile
	plans   []backendPlan
	// owners and faults are by endpoint name.
	owners map[string]*backend
	faults map[string]*finding
}

// converge plans afresh after each write, since that can free a target, or let another endpoint give way.
// It returns the last plan.
func (e *endpointWriter) converge(ctx context.Context) [][]*wish {
	var hold *finding
	for {
		wishes := plan(e.plans, e.profile.Endpoints)
		w := nextWrite(slices.Concat(wishes...), func(w *wish) bool { return e.faults[w.name] != nil })
		if w == nil {
			return wishes
		}
		takesAway := w.have != nil && w.have.Enabled && (w.want == nil || !w.want.Enabled)
		if takesAway && hold != nil {
			e.faults[w.name] = hold
		} else {
			e.faults[w.name] = e.write(ctx, w)
		}
		// The endpoint that is to take over may be only a retry away.
		if fault := e.faults[w.name]; fault != nil && fault.passing && !takesAway {
			hold = fault
		}
	}
}

func (e *endpointWriter) write(ctx context.Context, w *wish) *finding {
	key, endpoints, logger := e.profile.ProfileKey, e.profile.Endpoints, log.FromContext(ctx).WithValues("endpoint", w.name)
	others := slices.DeleteFunc(slices.Clone(endpoints), func(endpoint tm.Endpoint) bool { return endpoint.Name == w.name })
	if w.want == nil {
		if err := e.azure.DeleteEndpoint(ctx, key, w.name); err != nil {
			return e.failed(err)
		}
		e.profile.Endpoints = others
		logger.Info("Deleted an endpoint")
		return nil
	}
	if err := protect(ctx, e.backends, e.owners[w.name], netv1beta1.FinalizerBackend); err != nil {
		return e.failed(err)
	}
	write := e.azure.PutEndpoint
	if w.keepsTarget() {
		write = e.azure.UpdateEndpoint
	}
	written, err := write(ctx, key, *w.want)
	if err != nil {
		return e.failed(err)
	}
	e.profile.Endpoints = append(others, written)
	logger.Info("Wrote an endpoint", "target", written.Target, "weight", written.Weight, "enabled", written.Enabled)
	if !(&wish{have: &written, want: w.want}).isMet() {
		return notKept("endpoint " + w.name)
	}
	return nil
}
