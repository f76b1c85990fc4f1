package observed

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
)

// DefaultEndpoints returns what the Deployment of member-net makes its member export by default: pods or nodes.
func DefaultEndpoints(agent *appsv1.Deployment) string {
	endpoints := memberstatus.Pods
	for _, container := range agent.Spec.Template.Spec.Containers {
		for _, arg := range container.Args {
			if value, ok := strings.CutPrefix(arg, "--default-endpoints="); ok {
				endpoints = strings.ToLower(value)
			}
		}
	}
	return endpoints
}
