// Package drain reads the annotation that drains a member.
package drain

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/spelling"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Requested reports whether a member's hub namespace asks for a drain. With a problem, it cannot be told.
func Requested(namespace *corev1.Namespace) (bool, *conditions.Problem) {
	const key = netv1alpha1.AnnotationDrain
	value, isSet := namespace.Annotations[key]
	if isSet {
		requested, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(value)))
		if err != nil {
			return false, conditions.Problemf(netv1alpha1.ReasonInvalidAnnotation,
				"on the hub, annotation %s of namespace %s is %s; it must be true or false", key, namespace.Name, text.Quote(value))
		}
		return requested, nil
	}
	if typed := spelling.NearMisses(namespace.Annotations, key); len(typed) > 0 {
		return false, conditions.Problemf(netv1alpha1.ReasonInvalidAnnotation,
			"on the hub, annotation %s of namespace %s is misspelt; rename it to %s", text.Quote(typed[0]), namespace.Name, key)
	}
	return false, nil
}
