package trafficmanager

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/spelling"
	"github.com/fleetnet/fleetnet/internal/text"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// allowedGroups are the resource groups from which a member may name a public IP.
type allowedGroups struct {
	limited bool
	// ids are those that could be read.
	ids []string
	// problem says what is wrong with the annotation, if anything.
	problem string
}

// allowedGroupsOf reads a member's hub namespace. A plain name means a group in the hub's own subscription.
func allowedGroupsOf(namespace *corev1.Namespace, subscription string) (allowed allowedGroups) {
	const key = netv1alpha1.AnnotationPublicIPGroups
	value, declared := namespace.Annotations[key]
	if typed := spelling.NearMisses(namespace.Annotations, key); !declared && len(typed) > 0 {
		value, declared = namespace.Annotations[typed[0]], true
		allowed.problem = fmt.Sprintf("on the hub, annotation %s of namespace %s is misspelt; rename it to %s",
			text.Quote(typed[0]), namespace.Name, key)
	}
	items := text.List(value)
	for _, item := range items {
		if subscription, group, ok := tm.ParseGroup(item, subscription); ok {
			allowed.ids = append(allowed.ids, tm.PublicIPID{Subscription: subscription, ResourceGroup: group}.GroupID())
		}
	}
	if allowed.limited = declared; declared && (len(items) == 0 || len(allowed.ids) < len(items)) {
		allowed.problem = fmt.Sprintf("on the hub, annotation %s of namespace %s is %s; list the names or IDs of resource groups",
			key, namespace.Name, text.Quote(value))
	}
	return allowed
}

// refusal returns nil for an IP that the member may name. While the annotation has a mistake, it neither
// admits a new IP nor takes one away that it may have been meant to allow.
func (a allowedGroups) refusal(id tm.PublicIPID) *verdict {
	isListed := slices.ContainsFunc(a.ids, func(group string) bool { return strings.EqualFold(group, id.GroupID()) })
	switch {
	case !a.limited || isListed:
		return nil
	case a.problem != "":
		return &verdict{action: keep, finding: invalidf("%s", a.problem)}
	}
	return &verdict{action: remove, finding: invalidf("the hub allows it no public IP in %s; if it should, add that group to "+
		"the annotation %s of its hub namespace", id.GroupID(), netv1alpha1.AnnotationPublicIPGroups)}
}
