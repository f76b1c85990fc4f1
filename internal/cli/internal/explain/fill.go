package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// subject returns the fleet service to explain, and the filled Services to judge with it. A Service
// that is filled from a service of another name stands for that one, unless it is exported or imported itself.
func subject(in Input) (types.NamespacedName, []*observed.Fill) {
	local := in.Member.Service(in.Service)
	own := local.Fill
	if own == nil || slices.Contains(local.Fills, own) {
		return in.Service, local.Fills
	}
	isFleetService := local.Export != nil || local.Import != nil || len(local.LoadBalancers) > 0
	if own.Import() == "" || isFleetService {
		return in.Service, append([]*observed.Fill{own}, local.Fills...)
	}
	return types.NamespacedName{Namespace: in.Service.Namespace, Name: own.Import()}, []*observed.Fill{own}
}

// onlyReceives reports whether this cluster's Service of the service's name is there to be filled, and has no pods to export.
func (c *checker) onlyReceives() bool {
	return c.local.Fill != nil && len(c.local.Fill.Service.Spec.Selector) == 0 && c.local.Pods.Total == 0
}

func (c *checker) filledServices() Hop {
	if len(c.fills) == 0 {
		return Hop{State: absent}
	}
	var findings []Hop
	var lines []string
	for _, f := range c.fills {
		finding := c.filledService(f)
		finding.Message = "Service " + f.Service.Name + ": " + finding.Message
		for _, source := range f.Sources {
			finding.Clusters = append(finding.Clusters, Cluster{Name: source.Cluster, Endpoints: source.Endpoints})
		}
		findings, lines = append(findings, finding), append(lines, finding.Message)
	}
	hop := worst(findings...)
	if hop.State == OK && len(c.fills) > 1 {
		hop.Message, hop.Clusters = strings.Join(lines, "\n"), nil
	}
	return hop
}

func (c *checker) filledService(f *observed.Fill) Hop {
	hasEndpoints := f.Own.Ready+f.Imported() > 0
	if !f.Answered() {
		return c.notFilled(f)
	}
	var findings []Hop
	for _, problem := range f.Status.Problems {
		findings = append(findings, c.brokenBy(problem.Reason, problem.Message).warningIf(hasEndpoints && keepsServing(f, problem)))
	}
	if !hasEndpoints {
		remedy := "mend what an earlier hop names"
		if len(f.Status.Clusters) > 0 {
			remedy = fmt.Sprintf("start pods in %s, or change annotation %s", strings.Join(f.Status.Clusters, " or "),
				netv1alpha1.AnnotationImportClusters)
		}
		findings = append(findings, broken("NoReadyPod", "it has no ready endpoint", remedy))
	}
	// With the hub, or a ServiceImport, the Hub hop knows whether this still holds.
	if event := f.LinkWarning; event != nil && c.Hub == nil && (c.local.Import == nil || c.local.Import.OnlyAnnotated) {
		summary := fmt.Sprintf("this may be over, but at %s: %s", event.EventTime.UTC().Format(time.RFC3339), event.Note)
		findings = append(findings, broken(event.Reason, summary, "add --hub-context to see whether it still holds").warningIf(true))
	}
	return worst(append(findings, describeFill(f))...)
}

func (c *checker) notFilled(f *observed.Fill) Hop {
	switch failedWrite := c.Member.Service(types.NamespacedName{Namespace: f.Service.Namespace, Name: f.Service.Name}).FailedWrite; {
	case failedWrite != "":
		return c.brokenBy(netv1alpha1.ReasonWriteFailed, failedWrite)
	case f.Status != nil:
		return broken(netv1alpha1.ReasonPending, "member-net has not looked at the latest change to its annotations",
			"if this lasts, check that member-net runs, and has not been downgraded")
	}
	return broken(observed.ReasonNotFilled, "member-net has not answered annotation "+netv1alpha1.AnnotationImport,
		"if member-net runs and this lasts, it is too old to fill a Service; upgrade it")
}

// keepsServing reports whether, in spite of a problem, the last good settings carry all of a Service's calls.
func keepsServing(f *observed.Fill, problem conditions.Problem) bool {
	switch problem.Reason {
	case netv1alpha1.ReasonPortNotFound:
		return len(f.Status.Ports) == len(f.Service.Spec.Ports)
	case netv1alpha1.ReasonWriteFailed, netv1alpha1.ReasonLocalTrafficPolicy, netv1alpha1.ReasonIPFamilyNotSupported:
		return false
	}
	return true
}

func describeFill(f *observed.Fill) Hop {
	summary := fmt.Sprintf("%d ready from %s", f.Imported(), f.Import())
	if len(f.Status.Clusters) > 0 {
		summary += " in " + strings.Join(f.Status.Clusters, ", ")
	}
	if f.Own.Total > 0 {
		summary += fmt.Sprintf(", and %d of its own", f.Own.Ready)
	}
	return ok("%s", summary)
}

// filledNames returns the DNS names of the Services that are being filled with the service.
func (c *checker) filledNames() []string {
	all := sets.New[string]()
	for _, f := range c.fills {
		if f.Status != nil && f.Status.Import == c.Service.Name {
			all.Insert(f.Service.Name + "." + f.Service.Namespace + ".svc")
		}
	}
	return sets.List(all)
}
