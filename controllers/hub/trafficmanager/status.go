package trafficmanager

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/text"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// isLastingRefusal takes nil for no fault.
func isLastingRefusal(f *finding) bool { return f != nil && f.invalid && !f.passing }

// reportProfile writes a profile's status or, once nothing of a deleted one is left, lets it go.
func (p *pass) reportProfile(ctx context.Context, object *profile, outcome profileOutcome, backends []*backend) error {
	madeNothing := outcome.unknown && isLastingRefusal(outcome.fault) && object.Status.ResourceID == ""
	if object.DeletionTimestamp != nil && (outcome.fault == nil || madeNothing) {
		return release(ctx, p.profiles, object, netv1beta1.FinalizerProfile)
	}
	current, exists := latest(p.profiles, object)
	status := profileStatus(object, outcome, backends)
	if !exists || equality.Semantic.DeepEqual(current.Status, status) {
		return nil
	}
	changed := current.DeepCopy()
	changed.Status = status
	return p.profiles.UpdateStatus(ctx, changed)
}

func profileStatus(object *profile, outcome profileOutcome, backends []*backend) netv1beta1.TrafficManagerProfileStatus {
	status := *object.Status.DeepCopy()
	switch {
	case outcome.inAzure != nil:
		status.DNSName, status.ResourceID = outcome.inAzure.DNSName, outcome.inAzure.ID
	case outcome.cededID != "":
		status.DNSName, status.ResourceID = "", outcome.cededID // An ID without a name is how the object knows that it has ceded.
	case !outcome.unknown:
		status.DNSName, status.ResourceID = "", ""
	}
	var programmed metav1.Condition
	switch {
	case outcome.fault == nil:
		programmed = conditions.True(netv1beta1.ConditionProgrammed, netv1beta1.ReasonProgrammed,
			programmedMessage(object, outcome.inAzure, backends))
	case outcome.fault.passing:
		return status
	case outcome.nameTaken:
		programmed = conditions.False(netv1beta1.ConditionProgrammed, netv1beta1.ReasonDNSNameNotAvailable, outcome.fault.message)
	default:
		programmed = conditionOf(netv1beta1.ConditionProgrammed, outcome.fault)
	}
	status.Conditions = conditions.Replace(status.Conditions, object.Generation, programmed)
	return status
}

func programmedMessage(object *profile, inAzure *tm.Profile, backends []*backend) string {
	message := "Azure has the profile"
	if config := object.Spec.MonitorConfig; config != nil && len(config.CustomHeaders) > len(inAzure.Monitor.Headers) {
		message += "; a TCP probe sends no customHeaders"
	}
	orphaned := sets.New[string]()
	for _, endpoint := range inAzure.Endpoints {
		if name, ok := parseEndpointName(endpoint.Name); ok && ownerOf(endpoint, backends) == nil {
			orphaned.Insert(name.service)
		}
	}
	if len(orphaned) > 0 {
		message += fmt.Sprintf("; it keeps endpoints for %s that have no TrafficManagerBackend: create one, or delete them in Azure",
			text.Few(sets.List(orphaned), 5))
	}
	return message
}

// conditionOf has a line for each finding.
func conditionOf(conditionType string, findings ...*finding) metav1.Condition {
	condition, lines := conditions.Unknown(conditionType, netv1beta1.ReasonPending, ""), []string{}
	for _, f := range findings {
		if lines = append(lines, f.message); f.invalid {
			condition = conditions.False(conditionType, netv1beta1.ReasonInvalid, "")
		}
	}
	condition.Message = strings.Join(lines, "\n")
	return condition
}

// reportBackend writes a backend's status or, once nothing of a deleted one is left, lets it go.
func (p *pass) reportBackend(ctx context.Context, outcome backendOutcome) error {
	status := outcome.status()
	nothingLeft := len(status.Endpoints) == 0 && (!outcome.unknown || isLastingRefusal(outcome.fault))
	if outcome.DeletionTimestamp != nil && nothingLeft {
		return release(ctx, p.backends, outcome.backend, netv1beta1.FinalizerBackend)
	}
	current, exists := latest(p.backends, outcome.backend)
	if !exists || equality.Semantic.DeepEqual(current.Status, status) {
		return nil
	}
	changed := current.DeepCopy()
	changed.Status = status
	return p.backends.UpdateStatus(ctx, changed)
}

func (o backendOutcome) status() netv1beta1.TrafficManagerBackendStatus {
	status := *o.Status.DeepCopy()
	if !o.unknown {
		status.Endpoints = o.endpoints()
	}
	findings := o.findings()
	lasting := slices.DeleteFunc(slices.Clone(findings), func(f *finding) bool { return f.passing })
	accepted := conditions.True(netv1beta1.ConditionAccepted, netv1beta1.ReasonAccepted, o.acceptedMessage(status.Endpoints))
	switch {
	case len(lasting) > 0:
		accepted = conditionOf(netv1beta1.ConditionAccepted, lasting...)
	case len(findings) > 0:
		return status
	}
	degraded := o.degraded()
	if last := meta.FindStatusCondition(status.Conditions, netv1alpha1.ConditionDegraded); o.unknown && last != nil {
		degraded = []metav1.Condition{*last}
	}
	status.Conditions = conditions.Replace(status.Conditions, o.Generation, append([]metav1.Condition{accepted}, degraded...)...)
	return status
}

func (o backendOutcome) endpoints() (endpoints []netv1beta1.TrafficManagerEndpoint) {
	for _, w := range o.wishes {
		if w.have != nil {
			endpoints = append(endpoints, netv1beta1.TrafficManagerEndpoint{
				Name: w.name, ResourceID: w.have.ID, Target: w.have.Target, Weight: w.have.Weight,
				From:     netv1beta1.EndpointSource{Cluster: w.cluster, Weight: w.shownWeight()},
				Disabled: !w.have.Enabled, Reason: w.reason(), MonitorStatus: w.monitorStatus(),
			})
		}
	}
	slices.SortFunc(endpoints, func(a, b netv1beta1.TrafficManagerEndpoint) int {
		return cmp.Or(cmp.Compare(a.From.Cluster, b.From.Cluster), cmp.Compare(a.Name, b.Name))
	})
	return endpoints
}

func (w *wish) shownWeight() int64 {
	if w.record != nil && w.record.Spec.Policy.Drained {
		return 0
	}
	return w.exportWeight()
}

// reason names a drain or staleness only once the endpoint has followed it. "kubectl fleetnet drain" waits for that.
func (w *wish) reason() netv1beta1.EndpointReason {
	switch {
	case (w.action == keep || w.action == park) && !w.known && !w.wasKnown():
		return netv1beta1.EndpointMemberUnknown
	case w.want == nil || w.want.Enabled != w.have.Enabled || w.awaitsProbe:
		return w.last.Reason
	case w.drained:
		return netv1beta1.EndpointMemberDrained
	case w.stale:
		return netv1beta1.EndpointMemberStale
	case w.action == retire, w.action == keep && !w.finding.passing:
		return netv1beta1.EndpointUnconfirmed
	}
	return ""
}

func (o backendOutcome) findings() (findings []*finding) {
	if o.fault != nil {
		return []*finding{o.fault}
	}
	for _, w := range o.wishes {
		if hasRetired := w.action == retire && w.want == nil; w.finding != nil && !hasRetired {
			findings = append(findings, w.finding.about(w.cluster))
		}
		if w.rival != "" {
			findings = append(findings, invalidf("%s: its public IP is already the target of endpoint %s, and a profile can have it only once; "+
				"give the Service an IP of its own, or remove what made that endpoint", w.cluster, w.rival))
		}
		if w.heldFor != nil {
			held := pendingf("%s: its endpoint is kept until that of %s for the service %s is enabled, because no other can serve",
				w.cluster, w.heldFor.cluster, w.heldFor.service.Name)
			held.passing = !w.canWait
			findings = append(findings, held)
		}
		if w.writeFault != nil {
			findings = append(findings, w.writeFault.about(w.cluster))
		}
	}
	isExported := slices.ContainsFunc(o.wishes, func(w *wish) bool { return w.record != nil && w.known && !w.leaving })
	if slices.ContainsFunc(o.wishes, func(w *wish) bool { return w.weightFrozen }) {
		findings = append(findings, pendingf("the endpoints keep their weights until the hub knows the weight of each export"))
	}
	if len(findings) == 0 && !isExported && weightOf(o.backend) > 0 {
		findings = append(findings, invalidf("no member exports the service %s; create a ServiceExport beside its Service", serviceOf(o.backend)))
	}
	return findings
}

func (o backendOutcome) acceptedMessage(endpoints []netv1beta1.TrafficManagerEndpoint) string {
	asked, given := sets.New[int64](), sets.New[int64]()
	for _, e := range endpoints {
		if !e.Disabled {
			asked.Insert(e.From.Weight)
			given.Insert(e.Weight)
		}
	}
	switch {
	case len(endpoints) > 0 && !slices.ContainsFunc(o.wishes, func(w *wish) bool { return w.have != nil && w.action != park }):
		return "the weight is 0; Azure keeps the endpoints disabled, because their members have not reported their public IPs"
	case weightOf(o.backend) == 0:
		return "the weight is 0, so Azure has no endpoint"
	case len(endpoints) == 0:
		return "every export has weight 0, so Azure has no endpoint"
	case len(given) < len(asked):
		return "Azure has the endpoints, but rounding gives different exports the same weight; raise spec.weight, such as to 1000"
	}
	return "Azure has an endpoint for each export"
}

func (o backendOutcome) degraded() []metav1.Condition {
	var failing, irreplaceable []string
	for _, w := range o.wishes {
		if w.have == nil || !w.have.Enabled {
			continue
		}
		if tm.FailsProbes(w.have.MonitorStatus) {
			failing = append(failing, w.cluster)
		}
		if isEnabled(w.want) && (w.drained || w.stale) {
			irreplaceable = append(irreplaceable, w.cluster)
		}
	}
	var faults conditions.Faults
	if len(failing) > 0 {
		faults.Add(netv1beta1.ReasonProbeFailing, fmt.Sprintf("Traffic Manager's probes of %s fail; check the pods, the profile's "+
			"monitorConfig, and that the Service admits the service tag AzureTrafficManager", text.Few(failing, 5)))
	}
	if len(irreplaceable) > 0 {
		faults.Add(netv1beta1.ReasonNoOtherEndpoint, fmt.Sprintf("%s stays enabled although drained or stale, "+
			"because no other endpoint has a ready pod and passes its probes", text.Few(irreplaceable, 5)))
	}
	return faults.Degraded()
}
