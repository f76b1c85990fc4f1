package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/text"
)

// noteDrainedPodsInUse reports a regional address that a drained member goes on serving.
func (b *builder) noteDrainedPodsInUse(s *site, lb LoadBalancer) {
	if !slices.ContainsFunc(s.pods, func(p pod) bool { return p.Draining }) {
		return
	}
	// While a member's slices change their role, its pods are listed twice.
	undrained := addrs{}
	for _, p := range s.pods {
		if !p.Draining {
			undrained.Insert(p.Address)
		}
	}
	backends := lb.backends()
	members := sets.New[string]()
	for _, p := range s.pods {
		if !undrained.Has(p.Address) && slices.ContainsFunc(backends, func(k backend) bool { return k.pool.Pods[p.Address] }) {
			members.Insert(p.Cluster)
		}
	}
	if len(members) > 0 {
		b.notef(v1alpha1.ReasonOnlyDrainedPods, "the regional address in %s still leads to %s despite the drain: no other pod there is up",
			s.vnet.Name, text.Few(sets.List(members), 5))
	}
}
