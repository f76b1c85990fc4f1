// Package draincheck is how an operator who has only the hub learns that a drain, or its end, has taken effect everywhere.
//
//  1. The plugin sets [AnnotationID], to a new value, on the member's hub namespace, in the write that drains or undrains it.
//  2. hub-net tries to write every answer to importers. It then posts a [Check] on each member's InternalMemberCluster.
//  3. member-net waits until its slices follow those answers, and says so in a [Reply], which goes into its heartbeat.
//  4. mcs sees that reply, waits until Azure follows the slices, and replies likewise.
//  5. The plugin removes its annotation, and hub-net the check.
//
// A reply names its check's ID, so that of an earlier drain counts for nothing. Without a check, nothing is done or written.
// Traffic moves whether or not anyone checks.
package draincheck

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/text"
)

const (
	// AnnotationID asks for a check, on a member's hub namespace.
	AnnotationID = "networking.fleet.azure.com/drain-check"
	// AnnotationChecks holds the open checks, on an InternalMemberCluster.
	AnnotationChecks = "networking.fleet.azure.com/drain-checks"
	// conditionType is in every heartbeat of an agent that can reply. Its message holds the replies.
	conditionType = "DrainChecks"
)

// These keep the replies within a condition's message.
const (
	maxIDBytes      = 64
	maxFindings     = 10
	maxCauseBytes   = 400
	maxMessageBytes = 32768
)

// Check asks whether a cluster's traffic follows the present state of one member.
type Check struct {
	ID       string `json:"id"`
	Member   string `json:"member"`
	Draining bool   `json:"draining,omitempty"`
}

// Encode returns the value of [AnnotationChecks], which is empty for no checks.
func Encode(checks []Check) string {
	if len(checks) == 0 {
		return ""
	}
	checks = slices.SortedFunc(slices.Values(checks), func(a, b Check) int { return cmp.Compare(a.Member, b.Member) })
	encoded, _ := json.Marshal(checks) // Strings and booleans always encode.
	return string(encoded)
}

// IDOf returns the ID that a member's hub namespace asks for, or "".
func IDOf(namespace metav1.Object) string {
	return text.Cut(namespace.GetAnnotations()[AnnotationID], maxIDBytes)
}

// ChecksOf returns the checks that the hub has posted for a member. It may be given nil.
func ChecksOf(member *clusterv1beta1.InternalMemberCluster) (checks []Check) {
	if member == nil || json.Unmarshal([]byte(member.Annotations[AnnotationChecks]), &checks) != nil {
		return nil
	}
	return checks
}

// Reply is what one agent has found.
type Reply struct {
	Check

	// Waiting is what has not moved yet.
	Waiting Findings `json:"waiting,omitzero"`
	// Kept is what goes on calling the drained member, because nothing else could answer.
	Kept Findings `json:"kept,omitzero"`
}

// Confirms reports whether all has moved that is going to.
func (r Reply) Confirms() bool { return r.Waiting.Count == 0 }

// Findings names the first few of some objects, and counts them all.
type Findings struct {
	Count int       `json:"count"`
	First []Finding `json:"first,omitempty"`
}

// Finding is one object, such as "Service shop/web", and why it is listed.
type Finding struct {
	Object string `json:"object"`
	Cause  string `json:"cause,omitempty"`
}

// Summarize sorts findings, drops repeats, and cuts them to what a reply can hold.
func Summarize(all []Finding) Findings {
	all = slices.Compact(slices.SortedFunc(slices.Values(all), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Cause, b.Cause))
	}))
	summary := Findings{Count: len(all)}
	for _, finding := range all[:min(len(all), maxFindings)] {
		summary.First = append(summary.First, Finding{finding.Object, text.Cut(finding.Cause, maxCauseBytes)})
	}
	return summary
}

// Condition encodes an agent's replies for its heartbeat. If they are too long, only their counts are sent.
func Condition(replies []Reply) metav1.Condition {
	if len(replies) == 0 {
		return conditions.True(conditionType, "NoCheck", "")
	}
	replies = slices.SortedFunc(slices.Values(replies), func(a, b Reply) int { return cmp.Compare(a.Member, b.Member) })
	message, _ := json.Marshal(replies) // Strings and numbers always encode.
	if len(message) > maxMessageBytes {
		for i := range replies {
			replies[i].Waiting.First, replies[i].Kept.First = nil, nil
		}
		message, _ = json.Marshal(replies)
	}
	return conditions.True(conditionType, "Replied", string(message))
}

// CanReply reports whether an agent's last heartbeat came from a version that knows checks.
func CanReply(member *clusterv1beta1.InternalMemberCluster, agent clusterv1beta1.AgentType) bool {
	return memberstatus.AgentCondition(member, agent, conditionType).Type != ""
}

// ReplyOf returns an agent's reply to a check, if it has made one.
func ReplyOf(member *clusterv1beta1.InternalMemberCluster, agent clusterv1beta1.AgentType, check Check) (Reply, bool) {
	var replies []Reply
	if json.Unmarshal([]byte(memberstatus.AgentCondition(member, agent, conditionType).Message), &replies) != nil {
		return Reply{}, false
	}
	if i := slices.IndexFunc(replies, func(r Reply) bool { return r.Check == check }); i >= 0 {
		return replies[i], true
	}
	return Reply{}, false
}
