package memberstatus

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
)

// What a member exports by default, as installers' settings and the annotation on its Namespace spell it.
const (
	Pods  = "pods"
	Nodes = "nodes"
)

// ExportsNodes reports whether the annotations of a member's Namespace say that it exports nodes by default.
func ExportsNodes(annotations map[string]string) bool {
	return strings.EqualFold(strings.TrimSpace(annotations[netv1alpha1.AnnotationEndpoints]), Nodes)
}

// Ranges are the CIDRs that a member must have to itself.
type Ranges struct{ Pods, Nodes []netip.Prefix }

// All returns those of both kinds.
func (r Ranges) All() []netip.Prefix { return slices.Concat(r.Pods, r.Nodes) }

// ExclusiveRanges reads the annotations of a member's Namespace. One that exports nodes may share its pod ranges, since
// nobody else calls those addresses. After an error, the ranges are those that could be read.
func ExclusiveRanges(annotations map[string]string) (ranges Ranges, err error) {
	read := func(key string) []netip.Prefix {
		prefixes, parseErr := admission.ParseCIDRs(annotations[key])
		if parseErr != nil {
			err = fmt.Errorf("annotation %s: %w", key, parseErr)
		}
		return prefixes
	}
	ranges = Ranges{Pods: read(netv1alpha1.AnnotationPodRanges), Nodes: read(netv1alpha1.AnnotationNodeRanges)}
	if ExportsNodes(annotations) {
		ranges.Pods = nil
	}
	return ranges, err
}

// HeldRanges returns the ranges that a member keeps others from using: none while it is held back or has left.
func HeldRanges(namespace *corev1.Namespace) []netip.Prefix {
	excluded := !LeaveStarted(namespace).IsZero() || namespace.Annotations[AnnotationHeldBack] != ""
	if excluded && !HasToken(namespace) || !namespace.DeletionTimestamp.IsZero() {
		return nil
	}
	ranges, _ := ExclusiveRanges(namespace.Annotations) // The readable ones still count.
	return ranges.All()
}

// Overlap is a range of ours that overlaps one of another member's.
type Overlap struct {
	ours, theirs netip.Prefix
	ofNodes      bool
	member       string
}

// Overlap returns the first overlap with another member's ranges, or nil.
func (r Ranges) Overlap(theirs []netip.Prefix, member string) *Overlap {
	for n, own := range r.All() {
		if i := slices.IndexFunc(theirs, own.Overlaps); i >= 0 {
			return &Overlap{ours: own, theirs: theirs[i], ofNodes: n >= len(r.Pods), member: member}
		}
	}
	return nil
}

// FirstOverlap is Overlap for the ranges that the other members among the namespaces hold.
func (r Ranges) FirstOverlap(ownNamespace string, namespaces []corev1.Namespace) (overlap *Overlap) {
	for _, namespace := range namespaces {
		if other, isMember := names.Member(namespace.Name); isMember && namespace.Name != ownNamespace {
			overlap = cmp.Or(overlap, r.Overlap(HeldRanges(&namespace), other))
		}
	}
	return overlap
}

func (o *Overlap) String() string {
	kind := "pod"
	if o.ofNodes {
		kind = "node"
	}
	return fmt.Sprintf("%s range %s overlaps %s of member %s", kind, o.ours, o.theirs, o.member)
}

// RangeSettings are an installer's words for the settings that a remedy names.
type RangeSettings struct{ PodRanges, NodeRanges, ExportNodes string }

// WithRemedy describes the overlap, and what to do about it.
func (o *Overlap) WithRemedy(settings RangeSettings) string {
	if o.ofNodes {
		return fmt.Sprintf("%s; correct %s", o, settings.NodeRanges)
	}
	return fmt.Sprintf("%s; correct %s or, if the pods do have those addresses, export nodes: %s", o, settings.PodRanges, settings.ExportNodes)
}
