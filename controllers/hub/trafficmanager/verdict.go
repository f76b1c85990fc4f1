package trafficmanager

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/internal/text"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// tagServices is where Azure's cloud provider lists the Services that it made a public IP for.
const tagServices = "k8s-azure-service"

// action is what becomes of a claim's endpoint.
type action int

const (
	// keep is for a claim that the hub cannot judge now. An endpoint that exists keeps its target, and none is created.
	keep action = iota
	serve
	remove
	// retire is keep until another endpoint can serve, and then remove.
	retire
	// park disables an endpoint that has no weight, but is the only record of its public IP's ID.
	park
)

type verdict struct {
	action action
	// publicIP is the target to serve.
	publicIP string
	// finding is nil if all is as the users asked.
	finding *finding
	// canWait lets an endpoint that is to go stay until a replacement that is on its way has come.
	canWait bool
}

func kept(f *finding) verdict { return verdict{action: keep, finding: f} }

func unfit(format string, args ...any) verdict {
	return verdict{action: remove, finding: invalidf(format, args...)}
}

// ipReader returns a public IP that should have an address. It returns nil if Azure has no such IP, or says why it cannot tell.
type ipReader func(tm.PublicIPID, netip.Addr) (*tm.PublicIP, *finding)

// judge removes an endpoint only on a member's positive word, or an administrator's.
func (c claim) judge(readIP ipReader) verdict {
	hasGone := c.dropped || !c.known && c.wasKnown()
	switch {
	case c.leaving, c.existing == nil && (c.dropped || !c.known):
		return verdict{action: remove}
	case c.backendOff:
		isWithdrawn := hasGone || c.published && c.record == nil
		return *cmp.Or(c.forbidden(), new(withoutWeight(isWithdrawn || c.reportsIP())))
	case hasGone:
		return verdict{action: retire, finding: pendingf("it has gone from this hub without leaving, and no other member can serve, so its " +
			"endpoint is kept; if the fleet has moved, create the profile and the backend on the new hub")}
	case !c.known:
		return kept(pendingf("this hub does not know the cluster, so its endpoint is kept; join it, or delete the endpoint in Azure"))
	}
	v := c.judgeExport(readIP)
	if c.getsNewTarget(v) && !c.published {
		// The record may come from a backup.
		v = kept(pendingf("it has yet to publish its exports to this hub, so its public IP is not used yet; if this lasts, check its member-net"))
	}
	if c.existing == nil || v.action == serve {
		return v
	}
	if refusal := c.forbidden(); refusal != nil {
		return *refusal
	}
	switch {
	case c.published, v.action == keep:
		return v
	case c.record != nil && c.record.Spec.Policy.Drained && !c.existing.Enabled:
		return verdict{action: park} // To keep it would be to enable it.
	}
	return kept(pendingf("it has yet to publish its exports to this hub, so its endpoint is kept; if this lasts, check its member-net"))
}

// withoutWeight deletes an endpoint only if that loses nothing. A member without a cloud config cannot name its IP again.
func withoutWeight(isDispensable bool) verdict {
	if isDispensable {
		return verdict{action: remove, canWait: true}
	}
	return verdict{action: park, canWait: true}
}

func (c claim) reportsIP() bool { return c.record != nil && tm.ReportOf(c.record).ID != "" }

func (c claim) getsNewTarget(v verdict) bool {
	return v.action == serve && (c.existing == nil || !strings.EqualFold(c.existing.PublicIP, v.publicIP))
}

// forbidden returns nil unless the administrator's limit takes the existing endpoint away.
func (c claim) forbidden() *verdict {
	if current, ok := tm.ParsePublicIPID(c.existing.PublicIP); ok {
		if refusal := c.groups.refusal(current); refusal != nil && refusal.action == remove {
			return refusal
		}
	}
	return nil
}

// wasKnown goes by the backend's status, which is lost with the hub's data. Only a hub that knew a member can say that it has left.
func (c claim) wasKnown() bool {
	return c.last.Name != "" && c.last.Reason != netv1beta1.EndpointMemberUnknown
}

func (c claim) judgeExport(readIP ipReader) verdict {
	if c.record == nil || c.record.DeletionTimestamp != nil {
		return verdict{action: remove, canWait: true}
	}
	if c.record.Spec.Policy.Drained {
		return withoutWeight(c.existing == nil || c.reportsIP())
	}
	// A member can write a status, so what needs none of hub-net's flags is checked again.
	if refusal := admission.Export(c.cluster, c.record, nil); refusal != nil {
		return unfit("the hub refuses its export: %s", refusal.Message)
	}
	ready := meta.FindStatusCondition(c.record.Status.Conditions, netv1alpha1.ConditionReady)
	frontend := c.record.Spec.Frontend
	address, isPublic := tm.PublicAddress(c.record)
	switch {
	case ready == nil || ready.Reason == netv1alpha1.ReasonMemberLeft:
		return kept(pendingf("waiting for hub-net to admit its export"))
	case ready.Status != metav1.ConditionTrue:
		return unfit("the hub refuses its export: %s", membersText(ready.Message))
	case frontend.ServiceType == "" && c.requestFailure != "":
		return kept(pendingf("the hub cannot ask it for the Service's address: %s", c.requestFailure))
	case frontend.ServiceType == "":
		return kept(pendingf("waiting for its member-net to report the Service's address; if this lasts, upgrade its agents beyond v0.1.0"))
	case frontend.ServiceType != corev1.ServiceTypeLoadBalancer:
		return unfit("its Service is of type %s; make it a LoadBalancer, with the annotation %s", frontend.ServiceType, tm.AnnotationDNSLabel)
	case c.record.Spec.Exposure.Internal || address.IsValid() && !isPublic:
		return unfit("its Service has an internal address, which Traffic Manager cannot reach; give it a public load balancer")
	case !address.IsValid():
		return kept(pendingf("its Service has no load balancer address yet; if this lasts, describe the Service there"))
	}
	return c.judgeIP(address, readIP)
}

// judgeIP checks in Azure what the member claims.
func (c claim) judgeIP(address netip.Addr, readIP ipReader) verdict {
	report, current := tm.ReportOf(c.record), ""
	if c.existing != nil {
		current = c.existing.PublicIP
	}
	unreported := kept(pendingf("waiting for its mcs to find the public IP of %s; if this lasts, check that mcs runs there", address))
	if report.Problem != "" {
		unreported = kept(invalidf("%s", membersText(report.Problem)))
	}
	// An endpoint that still has the Service's address needs no report.
	id, wellFormed := tm.ParsePublicIPID(cmp.Or(report.ID, current))
	switch {
	case !wellFormed && report.ID == "":
		return unreported
	case !wellFormed:
		return unfit("it names %s, which is not the ID of a public IP", text.Quote(report.ID))
	}
	if refusal := c.groups.refusal(id); refusal != nil {
		return *refusal
	}
	ip, unreadable := readIP(id, address)
	hasAddress := ip != nil && ip.Address == address
	switch {
	case unreadable != nil:
		return kept(unreadable)
	case !hasAddress && report.ID == "":
		return unreported
	case !hasAddress:
		return unfit("it names %s, but Azure has no such IP with the address %s; describe the Service there", id, address)
	case !ip.HasDNSLabel:
		return unfit("its public IP %s has no DNS label; give the Service the annotation %s", address, tm.AnnotationDNSLabel)
	case !strings.EqualFold(id.String(), current) && c.isAnothers(ip):
		return unfit("it names %s, whose tag %s does not list %s; give the Service an IP of its own", id, tagServices, c.service)
	case c.groups.problem != "":
		return verdict{action: serve, publicIP: id.String(), finding: invalidf("%s", c.groups.problem)}
	}
	return verdict{action: serve, publicIP: id.String()}
}

// isAnothers is false of an IP that a user made, which has no such tag.
func (c claim) isAnothers(ip *tm.PublicIP) bool {
	services := text.List(strings.ToLower(ip.Tags.Get(tagServices)))
	return len(services) > 0 && !slices.Contains(services, c.service.String())
}

// membersText makes what a member wrote fit for one line of a condition.
func membersText(message string) string { return text.Printable(text.Cut(message, 700)) }

// exportWeight returns 0 if the weight is not known: an older member-net reports none.
func (c claim) exportWeight() int64 {
	if c.record != nil && (c.record.Spec.Frontend.ServiceType != "" || c.record.Spec.Policy.Weight > 0) {
		return int64(max(c.record.Spec.Policy.Weight, 1))
	}
	return c.last.From.Weight
}
