package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
	"github.com/fleetnet/fleetnet/internal/deploy/install"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Finding is something that the move would change.
type Finding struct {
	// Blocks is true if the move is refused until the user has decided.
	Blocks  bool   `json:"blocks"`
	Reason  string `json:"reason"`
	Context string `json:"context"`
	Object  string `json:"object"`
	Message string `json:"message"`
}

func note(reason, message string) Finding { return Finding{Reason: reason, Message: message} }

func blocker(reason, message string) Finding {
	return Finding{Blocks: true, Reason: reason, Message: message}
}

// Report is the outcome of Check.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Blocked reports whether the move would be refused.
func (r Report) Blocked() bool {
	return slices.ContainsFunc(r.Findings, func(finding Finding) bool { return finding.Blocks })
}

func (r Report) String() string {
	var out strings.Builder
	for _, finding := range r.Findings {
		level := "Note"
		if finding.Blocks {
			level = "STOP"
		}
		_, _ = fmt.Fprintf(&out, "%s  %s  %s: %s\n      %s\n",
			level, finding.Reason, finding.Context, finding.Object, text.Printable(finding.Message))
	}
	if !r.Blocked() {
		out.WriteString("Nothing stops the move\n")
	}
	return out.String()
}

var errMoved = errors.New("fleetnet's CRDs have replaced Azure's, so it is past this step")

// Check says what the move would change. It writes nothing.
func (f Fleet) Check(ctx context.Context) (Report, error) {
	clusters, err := f.read(ctx)
	if err != nil {
		return Report{}, err
	}
	return f.judge(clusters)
}

func (f Fleet) judge(clusters []cluster) (Report, error) {
	report := Report{Findings: []Finding{}}
	err := each(clusters, func(c cluster) error {
		if c.found.hasFleetnet() {
			return errMoved
		}
		report.Findings = append(report.Findings, findings(c.found, f.FreezeTrafficManager)...)
		return nil
	})
	return report, err
}

func (f Fleet) refuseBlocked(clusters []cluster) error {
	report, err := f.judge(clusters)
	if err != nil || !report.Blocked() {
		return err
	}
	report.Findings = slices.DeleteFunc(report.Findings, func(finding Finding) bool { return !finding.Blocks })
	return fmt.Errorf("nothing was changed, because of these:\n%s", report)
}

func findings(s *Snapshot, freeze bool) []Finding {
	found := checkCRDs(s)
	for _, object := range s.Objects {
		var ofObject []Finding
		switch kind := object.GetKind(); {
		case slices.Contains(trafficManagerKinds, kind) && s.Hub && !freeze:
			ofObject = []Finding{note("TrafficManager", "fleetnet takes it over in place once the hub's chart has trafficManager.enabled; "+
				"until then it stays as it is in Azure")}
		case !isSharedKind(kind) || slices.Contains(trafficManagerKinds, kind):
			ofObject = []Finding{noController(freeze)}
		case s.Hub || object.GetDeletionTimestamp() != nil:
			// The hub only stores users' objects, for placement in the members.
		case kind == kindMultiClusterService:
			ofObject = checkMultiClusterService(object, s.Derived)
		case kind == kindServiceExport:
			ofObject = checkExport(object)
		}
		for _, finding := range ofObject {
			finding.Context, finding.Object = s.Context, install.Describe(object)
			found = append(found, finding)
		}
	}
	return found
}

func checkCRDs(s *Snapshot) []Finding {
	var marked []string
	for _, crd := range s.CRDs {
		hasAddOnLabel := slices.ContainsFunc(addOnLabels, func(label string) bool { return crd.Labels[label] != "" })
		if hasAddOnLabel && isSharedKind(crd.Spec.Names.Kind) {
			marked = append(marked, crd.Spec.Names.Plural)
		}
	}
	if len(marked) == 0 {
		return nil
	}
	return []Finding{{
		Reason: "AddOnLabel", Context: s.Context, Object: "CRDs " + strings.Join(marked, ", "),
		Message: "their labels let the add-on manager delete them, and your objects with them; migrate release removes the labels",
	}}
}

func noController(freeze bool) Finding {
	if freeze {
		return note("NoController", "it stays as it is in Azure, and no longer follows the exports")
	}
	return blocker("NoController", "fleetnet has no controller for this kind in this cluster. Replace it with an Azure "+
		"resource that you manage, and delete it; or, on a hub that you run, add --freeze-traffic-manager to leave it in Azure as it is")
}

func checkMultiClusterService(mcs *unstructured.Unstructured, allDerived []corev1.Service) []Finding {
	annotations := mcs.GetAnnotations()
	// The mode is not known yet. Node mode accepts all that pod mode does, but for the tier.
	understood, problem := cloud.NodeAnnotations(withKeysOf(mcs.GetAnnotations(), nil, netv1alpha1.AnnotationLoadBalancerTier))
	if problem != nil {
		return []Finding{blocker(netv1alpha1.ReasonInvalidAnnotation, "it would get no load balancer: "+problem.Message)}
	}

	var found []Finding
	if derived := derivedOf(mcs, allDerived); derived != nil && len(derived.Status.LoadBalancer.Ingress) > 0 {
		found = checkExposure(derived, understood)
	} else {
		found = []Finding{dormant(cloud.IsInternal(understood), len(withKeysOf(nil, annotations, internalKeys...)) > 0)}
	}
	ignored := slices.DeleteFunc(slices.Sorted(maps.Keys(annotations)), func(key string) bool { return !cloud.IsProviderAnnotation(key) })
	if len(ignored) > 0 {
		found = append(found, note("AnnotationsApply", "fleetnet applies what Azure's controller ignores: "+strings.Join(ignored, ", ")))
	}
	return found
}

// dormant is for a MultiClusterService without an address. Azure serves one for each service, and fleetnet all of them.
func dormant(internal, chosen bool) Finding {
	switch {
	case internal:
		return note("Dormant", "it has no address now, and may get a private one")
	case chosen:
		return note("Dormant", "it has no address now, and may get a public one, as its annotation says")
	}
	return blocker("Dormant", "it has no address now, and would get a public one. Delete it, or set the annotation "+
		netv1alpha1.AnnotationInternalLoadBalancer+" to true for a private address or to false for a public one")
}

func checkExport(export *unstructured.Unstructured) []Finding {
	conditions := conditionsOf(export)
	if meta.IsStatusConditionTrue(conditions, netv1alpha1.ConditionConflict) {
		return []Finding{blocker("ShutOut", "its ports differ from the other exporters', so its pods get no calls now. "+
			"fleetnet would call them, and merge its ports into the service. Make the ports equal, or delete the export")}
	}
	valid := meta.FindStatusCondition(conditions, netv1alpha1.ConditionValid)
	if valid != nil && valid.Reason == netv1alpha1.ReasonServiceIneligible {
		return []Finding{note("Ineligible", "Azure's controller does not export this Service; fleetnet does if it is headless")}
	}
	return nil
}
