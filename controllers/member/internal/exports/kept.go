package exports

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

// KeptNotice begins the Degraded message of a kept export. It is also how one is known to a hub that has lost its record.
const KeptNotice = "the service stays exported through the standard API"

// KeptExport stands in for a standard ServiceExport that was served before its CRD became unusable, and is nil if
// there was none. No new one is taken up: an outdated CRD may well belong to another implementation.
func (in Input) KeptExport() *mcsv1beta1.ServiceExport {
	if in.CRDFault == nil {
		return nil
	}
	published := in.Remembered
	if in.Record != nil {
		published = &in.Record.Spec // This process may have started after the CRD's fault did.
	}
	if published == nil || !published.Standard {
		return keptByNotice(in.OldStandard)
	}
	kept := &mcsv1beta1.ServiceExport{
		// The oldest CRDs have no spec.
		Spec: mcsv1beta1.ServiceExportSpec{ExportedLabels: published.ExportedLabels, ExportedAnnotations: published.ExportedAnnotations},
	}
	switch {
	case in.OldStandard != nil:
		kept.Annotations = in.OldStandard.Annotations
	case in.CRDUnreadable:
		// Which of two exports set a value is not known, and dropping one could undo a drain or widen access.
		kept.Annotations = policyAnnotations(published)
		if in.Fleet != nil {
			for key := range in.Fleet.Annotations {
				delete(kept.Annotations, key)
			}
		}
	default:
		return nil
	}
	return kept
}

// keptByNotice takes an export that may be nil.
func keptByNotice(old *mcsv1alpha1.ServiceExport) *mcsv1beta1.ServiceExport {
	if old == nil {
		return nil
	}
	degraded := meta.FindStatusCondition(old.Status.Conditions, netv1alpha1.ConditionDegraded)
	if degraded == nil || !strings.HasPrefix(degraded.Message, KeptNotice) {
		return nil
	}
	return &mcsv1beta1.ServiceExport{ObjectMeta: old.ObjectMeta, Spec: mcsv1beta1.ServiceExportSpec(old.Spec)}
}

// policyAnnotations returns annotations that give an export the policy that it was published with.
func policyAnnotations(spec *netv1alpha1.InternalServiceExportSpec) map[string]string {
	annotations := map[string]string{netv1alpha1.AnnotationPriority: strconv.Itoa(int(spec.Policy.Priority))}
	annotations[netv1alpha1.AnnotationEndpoints] = string(endpointKindOf(spec))
	if spec.Policy.Drained {
		annotations[netv1alpha1.AnnotationWeight] = "0"
	} else if spec.Policy.Weight > 0 {
		annotations[netv1alpha1.AnnotationWeight] = strconv.Itoa(int(spec.Policy.Weight))
	}
	if spec.Affinity != "" {
		annotations[netv1alpha1.AnnotationAffinity] = string(spec.Affinity)
	}
	if spec.MinReady > 0 {
		annotations[netv1alpha1.AnnotationMinReady] = strconv.Itoa(int(spec.MinReady))
	}
	if len(spec.Policy.Consumers) > 0 {
		annotations[netv1alpha1.AnnotationConsumers] = strings.Join(spec.Policy.Consumers, ",")
	}
	return annotations
}
