package trafficmanager

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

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
	// isDefault is true if the limit is the flag's.
	isDefault bool
}

const (
	// FlagGroups sets the DefaultGroups.
	FlagGroups = "public-ip-resource-groups"
	// AnyGroup is its value for no limit.
	AnyGroup = "*"
)

// DefaultGroups is the limit for members whose hub namespace has none, as after they have joined anew. Its zero value is no limit.
type DefaultGroups struct {
	// byMember has the groups that all members may use under "".
	byMember map[string][]string
}

// ParseDefaultGroups reads AnyGroup, or a list of MEMBER=GROUP and GROUP.
func ParseDefaultGroups(value string) (DefaultGroups, error) {
	items, byMember := text.List(value), map[string][]string{}
	if slices.Equal(items, []string{AnyGroup}) {
		return DefaultGroups{}, nil
	}
	if len(items) == 0 {
		return DefaultGroups{}, fmt.Errorf("--%s is empty; list resource groups, or give %s for no limit", FlagGroups, AnyGroup)
	}
	for _, item := range items {
		member, group, namesMember := strings.Cut(item, "=")
		if member = strings.ToLower(member); !namesMember {
			member, group = "", item
		}
		if _, _, isGroup := tm.ParseGroup(group, ""); !isGroup || namesMember && len(validation.IsDNS1123Label(member)) > 0 {
			return DefaultGroups{}, fmt.Errorf("--%s has %s; write MEMBER=GROUP or GROUP, with a resource group's name or ID",
				FlagGroups, text.Quote(item))
		}
		byMember[member] = append(byMember[member], group)
	}
	return DefaultGroups{byMember}, nil
}

// of returns a member's limit, given what its hub namespace declares.
func (d DefaultGroups) of(member string, declared allowedGroups, subscription string) allowedGroups {
	if declared.limited || d.byMember == nil {
		return declared
	}
	return allowedGroups{limited: true, isDefault: true, ids: groupIDs(slices.Concat(d.byMember[""], d.byMember[member]), subscription)}
}

// groupIDs leaves out what is neither the name nor the ID of a group.
func groupIDs(items []string, subscription string) (ids []string) {
	for _, item := range items {
		if subscription, group, ok := tm.ParseGroup(item, subscription); ok {
			ids = append(ids, tm.PublicIPID{Subscription: subscription, ResourceGroup: group}.GroupID())
		}
	}
	return ids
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
	allowed.ids = groupIDs(items, subscription)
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
	list := "the annotation " + netv1alpha1.AnnotationPublicIPGroups + " of its hub namespace"
	if a.isDefault {
		list = "the flag --" + FlagGroups + " of traffic-manager"
	}
	return new(unfit("the hub allows it no public IP in %s; if it should, add that group to %s", id.GroupID(), list))
}
