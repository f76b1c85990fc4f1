package members

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/internal/rules/spelling"
	"github.com/fleetnet/fleetnet/internal/text"
)

var rangeKeys = []string{netv1alpha1.AnnotationPodRanges, netv1alpha1.AnnotationNodeRanges}

// declaration is an annotation that lists ranges, on one hub namespace.
type declaration struct{ namespace, key string }

// declaredRanges returns what an annotation of a hub namespace declares, and what is wrong with that, if anything.
func declaredRanges(namespace *corev1.Namespace, key string) (_ admission.PodRanges, problem string) {
	value, declared := namespace.Annotations[key]
	ranges := admission.ParsePodRanges(value)
	if !ranges.Readable() {
		return ranges, fmt.Sprintf("on the hub, annotation %s of namespace %s is %s; list only CIDRs, such as 10.1.0.0/20",
			key, namespace.Name, text.Quote(value))
	}
	if declared {
		return ranges, ""
	}
	// The keys are so alike that each is a near miss of the other.
	meansOther := func(typed string) bool {
		_, name, _ := strings.Cut(strings.ToLower(typed), "/")
		return rangeKeys[spelling.Nearest(name, path.Base(rangeKeys[0]), path.Base(rangeKeys[1]))] != key
	}
	typed := slices.DeleteFunc(spelling.NearMisses(namespace.Annotations, key), meansOther)
	if len(typed) == 0 {
		return ranges, ""
	}
	if meant := admission.ParsePodRanges(namespace.Annotations[typed[0]]); meant.Readable() {
		ranges = meant
	}
	return ranges, fmt.Sprintf("on the hub, annotation %s of namespace %s is misspelt; rename it to %s",
		text.Quote(typed[0]), namespace.Name, key)
}

// podRanges returns a member's pod ranges, with its node ranges.
func (r *Registry) podRanges(namespace *corev1.Namespace) (_ admission.PodRanges, problem string) {
	pods, podsProblem := r.ranges(namespace, netv1alpha1.AnnotationPodRanges)
	nodes, nodesProblem := r.ranges(namespace, netv1alpha1.AnnotationNodeRanges)
	return pods.WithNodeRanges(nodes), strings.TrimSpace(podsProblem + "\n" + nodesProblem)
}

// ranges falls back on the last good ones, so that a typo neither withdraws a member's endpoints nor lifts their limits.
func (r *Registry) ranges(namespace *corev1.Namespace, key string) (ranges admission.PodRanges, problem string) {
	ranges, problem = declaredRanges(namespace, key)
	if lastGood, known := r.goodRanges.Load(declaration{namespace.Name, key}); known && problem != "" {
		return ranges.Union(lastGood.(admission.PodRanges)), problem + "; the last good ranges hold until hub-net restarts"
	}
	return ranges, problem
}

// rememberPodRanges takes nil for a namespace that is gone.
func (r *Registry) rememberPodRanges(name string, namespace *corev1.Namespace) {
	for _, key := range rangeKeys {
		if namespace == nil {
			r.goodRanges.Delete(declaration{name, key})
		} else if ranges, problem := declaredRanges(namespace, key); problem == "" {
			r.goodRanges.Store(declaration{name, key}, ranges)
		}
	}
}
