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
	// fault concerns the whole backend.
	fault *finding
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

	w := endpointWriter{pass: p, profile: inAzure, owners: map[string]*backend{}}
	var plans []backendPlan
	for i, b := range backends {
		owned := slices.DeleteFunc(slices.Clone(inAzure.Endpoints), func(e tm.Endpoint) bool { return ownerOf(e, backends) != b })
		outcomes[i] = backendOutcome{backend: b}
		if isAdopting := len(owned) > 0 && b.DeletionTimestamp == nil; isAdopting {
			if err := protect(ctx, p.backends, b, netv1beta1.FinalizerBackend); err != nil {
				outcomes[i].fault = p.failed(err)
			}
		}
		candidates := p.candidatesOf(ctx, b, owned)
		for _, c := range candidates {
			w.owners[c.name] = b
		}
		plans = append(plans, backendPlan{weight: weightOf(b), candidates: candidates})
	}
	for i, wishes := range converge(plans, inAzure, func(next *wish) *finding { return w.write(ctx, next) }) {
		outcomes[i].wishes = wishes
		if slices.ContainsFunc(wishes, (*wish).isUnsettled) {
			p.lookAgainBy(time.Now().Add(unsettledPoll))
		}
	}
	return outcomes
}

// isUnsettled reports whether a change in Azure alone, such as a probe's first outcome or a new DNS label, may be due.
func (w *wish) isUnsettled() bool {
	return w.finding != nil || w.heldFor != nil || w.reluctance() > 0 || w.monitorStatus() == tm.MonitorChecking
}

// endpointWriter makes one pass's writes to the endpoints of a profile.
type endpointWriter struct {
	*pass
	profile *tm.Profile
	// owners are by endpoint name.
	owners map[string]*backend
}

// converge plans afresh after each write, since that can free a target, or let another endpoint give way.
// It returns the last plan. write must record its outcome in the profile's endpoints.
func converge(plans []backendPlan, profile *tm.Profile, write func(*wish) *finding) [][]*wish {
	for {
		wishes := plan(plans, profile.Endpoints)
		w := nextWrite(slices.Concat(wishes...))
		if w == nil {
			return wishes
		}
		w.writeFault = write(w)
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
