package explain

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
)

// drains are warnings, since a drain takes no service away, and is easily forgotten.
func (c *checker) drains() (findings []Hop) {
	drained := func(member string) {
		findings = append(findings, broken(netv1alpha1.ReasonMemberDrained,
			member+" is drained, so its pods get calls only where no other cluster has a ready pod",
			"when its maintenance is over, run: kubectl fleetnet undrain "+member+" --hub-context HUB").warningIf(true))
	}
	if c.self != nil && c.self.DrainProblem != "" {
		findings = append(findings, c.brokenBy(netv1alpha1.ReasonInvalidAnnotation, c.self.DrainProblem).warningIf(true))
	}
	for _, exporter := range c.shared.Exporters {
		if exporter.MemberIsDrained() {
			drained(exporter.Cluster)
		}
	}
	if c.Hub != nil {
		return findings
	}
	if c.local.Export != nil && meta.IsStatusConditionTrue(c.local.Export.Conditions, netv1alpha1.ConditionDrained) {
		drained(c.name)
	}
	if c.local.Import != nil {
		for _, member := range c.local.Import.Draining {
			drained(member)
		}
	}
	return findings
}

// withMinReady adds to a working Slices hop how its ready endpoints compare with the service's min-ready.
func (c *checker) withMinReady(hop Hop, active int) Hop {
	minReady := int(c.local.Import.MinReady)
	switch isHeadless := len(c.local.Import.IPs) == 0; {
	case minReady <= 1 || isHeadless:
	case active < minReady:
		return broken(observed.ReasonBelowMinReady, fmt.Sprintf("%s, and min-ready asks for %d", hop.Message, minReady),
			"start more pods, or put a cluster that is drained back into service").warningIf(true)
	default:
		hop.Message += fmt.Sprintf("; min-ready is %d", minReady)
	}
	return hop
}
