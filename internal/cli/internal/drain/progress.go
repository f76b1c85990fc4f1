package drain

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/fleet/draincheck"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Progress is how far the fleet has followed.
type Progress struct {
	// Moved are the members whose slices and load balancers all follow.
	Moved []string `json:"moved,omitempty"`
	// Waiting is what has not moved.
	Waiting []Finding `json:"waiting,omitempty"`
	// Unconfirmed are what cannot say whether it has, and is not waited for.
	Unconfirmed []Finding `json:"unconfirmed,omitempty"`
	// Kept is what goes on calling the drained member, because nothing else could answer.
	Kept []Finding `json:"kept,omitempty"`
}

// Finding is about one member, or about the hub.
type Finding struct {
	Where   string `json:"where"`
	Message string `json:"message"`
}

func (f Finding) String() string { return f.Where + ": " + f.Message }

const whereHub = "the hub"

// progressOf reads the members' replies to a check. The hub may lack the drained member's exports while others still call
// its pods, so every member that can reply has to. The known importers count even if they cannot.
func progressOf(members []observed.MemberStatus, importers []string, check draincheck.Check) (p Progress) {
	isPosted := func(m observed.MemberStatus) bool { return slices.Contains(draincheck.ChecksOf(m.Membership), check) }
	if !slices.ContainsFunc(members, isPosted) {
		const cause = "hub-net has not taken up the change; if this lasts, check that it runs and is as new as this plugin"
		return Progress{Waiting: []Finding{{whereHub, cause}}}
	}
	for _, member := range members {
		if hasNoImports := member.State == observed.Left; hasNoImports {
			continue
		}
		confirms := func(agent clusterv1beta1.AgentType, program string) bool {
			matters := slices.Contains(importers, member.Name) || willReply(member, agent)
			return matters && p.addReply(member, agent, program, check)
		}
		if confirms(clusterv1beta1.ServiceExportImportAgent, observed.MemberNet) &&
			(!ownsLoadBalancers(&member) || confirms(clusterv1beta1.MultiClusterServiceAgent, observed.MCS)) {
			p.Moved = append(p.Moved, member.Name)
		}
	}
	return p
}

func willReply(member observed.MemberStatus, agent clusterv1beta1.AgentType) bool {
	takesPart := member.State == observed.Joined || member.State == observed.Joining
	return takesPart && !member.IsSilent(agent) && draincheck.CanReply(member.Membership, agent)
}

func ownsLoadBalancers(member *observed.MemberStatus) bool {
	return member.Membership != nil && memberstatus.OwnsLoadBalancers(member.Membership) == metav1.ConditionTrue
}

// addReply records what one agent says, and reports whether it confirms the check.
func (p *Progress) addReply(member observed.MemberStatus, agent clusterv1beta1.AgentType, program string, check draincheck.Check) bool {
	wait := func(message string) { p.Waiting = append(p.Waiting, Finding{member.Name, message}) }
	reply, replied := draincheck.ReplyOf(member.Membership, agent, check)
	isInMaintenance := member.Drained || member.Name == check.Member
	switch {
	case replied && reply.Confirms():
		p.Kept = append(p.Kept, findingsIn(member.Name, reply.Kept)...)
		return true
	case member.State == observed.Stale && ownsLoadBalancers(&member):
		wait("it is stale, so its load balancers and its callers keep the endpoints that they last had")
	case member.State == observed.Stale && isInMaintenance:
		const cause = "it is stale, and taken to be off for maintenance; any pods that still run there keep the endpoints that they last had"
		p.Unconfirmed = append(p.Unconfirmed, Finding{member.Name, cause})
	case member.State == observed.Stale:
		wait("it is stale, so its callers keep the endpoints that they last had")
	case member.IsSilent(agent):
		wait(program + " sends no heartbeats")
	case !draincheck.CanReply(member.Membership, agent):
		p.Unconfirmed = append(p.Unconfirmed, Finding{member.Name, program + " is too old to confirm a drain; upgrade it"})
	case replied:
		p.Waiting = append(p.Waiting, findingsIn(member.Name, reply.Waiting)...)
	case !slices.Contains(draincheck.ChecksOf(member.Membership), check):
		wait("hub-net has not written the question to its InternalMemberCluster")
	default:
		wait(program + " has not replied")
	}
	return false
}

func findingsIn(member string, reported draincheck.Findings) (findings []Finding) {
	for _, finding := range reported.First {
		message := finding.Object
		if finding.Cause != "" {
			message += ": " + finding.Cause
		}
		findings = append(findings, Finding{member, message})
	}
	// A count that makes no sense must not pass for a confirmation.
	if more := reported.Count - len(reported.First); more != 0 {
		findings = append(findings, Finding{member, fmt.Sprintf("%d more", more)})
	}
	return findings
}

// awaited sums up in one line what is waited for, or returns "".
func (p Progress) awaited() string {
	if len(p.Waiting) == 0 {
		return ""
	}
	var places []string
	for _, finding := range p.Waiting {
		places = append(places, finding.Where)
	}
	return fmt.Sprintf("%s (confirmed by %d so far); %s", text.Few(slices.Compact(places), 5), len(p.Moved), p.Waiting[0])
}
