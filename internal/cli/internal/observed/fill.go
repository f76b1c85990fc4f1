package observed

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
	"github.com/fleetnet/fleetnet/internal/rules/fill"
)

// ReasonNotFilled means that member-net has not answered a Service's import annotation.
const ReasonNotFilled = "NotFilled"

// Fill is a user's Service that has the import annotation.
type Fill struct {
	Service *corev1.Service
	// Status is nil until member-net has looked at the Service.
	Status *fill.Status
	// Own counts the pods that the Service has without us, and Sources those that we add, by cluster.
	Own     Endpoints
	Sources []Source
	// LinkWarning is the latest event about the way to the exporters, which no status holds. It may be over.
	LinkWarning *eventsv1.Event
}

// Answered reports whether the status is about the annotations that the Service has now.
func (f *Fill) Answered() bool { return f.Status != nil && f.Status.Answers(f.Service) }

// Import returns the name of the import that is in force or else asked for, or "".
func (f *Fill) Import() string {
	if f.Status != nil && f.Status.Import != "" {
		return f.Status.Import
	}
	return fill.Requested(f.Service)
}

// Imported counts the ready endpoints that we have added.
func (f *Fill) Imported() (ready int) {
	for _, source := range f.Sources {
		ready += source.Ready
	}
	return ready
}

// fillsAService reports whether a slice is one that member-net has added to a user's Service.
func fillsAService(slice *discoveryv1.EndpointSlice) bool {
	isOurs := slice.Labels[discoveryv1.LabelManagedBy] == netv1alpha1.EndpointSliceManager
	return isOurs && slice.Labels[netv1alpha1.LabelFilledService] != ""
}

// linkReasons are those of the problems that member-net reports on a filled Service only as events.
var linkReasons = []string{
	netv1alpha1.ReasonHubUnreachable, netv1alpha1.ReasonNotJoined, netv1alpha1.ReasonCredentialUnusable, netv1alpha1.ReasonEvicted,
	netv1alpha1.ReasonHeartbeatRefused, netv1alpha1.ReasonHubNotAnswering, netv1alpha1.ReasonHubWriteFailed,
	netv1alpha1.ReasonExporterLagging, netv1alpha1.ReasonExporterSilent,
}

// addFills must follow addImports and addEndpoints.
func (o *objects) addFills(all locals) {
	fills, services := map[types.NamespacedName]*Fill{}, map[types.NamespacedName]*corev1.Service{}
	for i := range o.services.Items {
		service := &o.services.Items[i]
		key := client.ObjectKeyFromObject(service)
		if services[key] = service; fill.Annotations(service) != nil {
			local := all.at(key.Namespace, key.Name)
			local.Fill = &Fill{Service: service, Own: local.Pods}
			fills[key] = local.Fill
		}
	}
	o.addFilledSlices(fills)
	slices.SortFunc(o.serviceWarnings.Items, func(a, b eventsv1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	for i, event := range o.serviceWarnings.Items {
		f := fills[types.NamespacedName{Namespace: event.Namespace, Name: event.Regarding.Name}]
		if f != nil && event.Regarding.UID == f.Service.UID && slices.Contains(linkReasons, event.Reason) {
			f.LinkWarning = &o.serviceWarnings.Items[i]
		}
	}

	for _, key := range slices.SortedFunc(maps.Keys(fills), func(a, b types.NamespacedName) int { return cmp.Compare(a.Name, b.Name) }) {
		f := fills[key]
		imported := types.NamespacedName{Namespace: key.Namespace, Name: f.Import()}
		if imported.Name == "" {
			continue
		}
		local := all.at(imported.Namespace, imported.Name)
		local.Fills = append(local.Fills, f)
		if local.Import == nil && f.Status != nil && f.Status.Import == imported.Name {
			local.Import = importBehind(f, services[types.NamespacedName{Namespace: key.Namespace, Name: names.DerivedService(imported)}])
		}
	}
	for key, local := range all {
		if derived := services[types.NamespacedName{Namespace: key.Namespace, Name: names.DerivedService(key)}]; local.Import != nil {
			local.Import.noteTraffic(remembered(derived))
		}
	}
}

func (o *objects) addFilledSlices(fills map[types.NamespacedName]*Fill) {
	counts := map[*Fill]map[string]tally{}
	for i := range o.slices.Items {
		slice := &o.slices.Items[i]
		f := fills[types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[netv1alpha1.LabelFilledService]}]
		if f == nil || !fillsAService(slice) {
			continue
		}
		if status, ok := fill.StatusOf(slice); ok {
			f.Status = &status
			continue
		}
		cluster := slice.Labels[netv1alpha1.LabelSourceCluster]
		if counts[f] == nil {
			counts[f] = map[string]tally{}
		}
		if counts[f][cluster] == nil {
			counts[f][cluster] = tally{}
		}
		counts[f][cluster].addSlice(slice)
	}
	for f, byCluster := range counts {
		for _, cluster := range slices.Sorted(maps.Keys(byCluster)) {
			f.Sources = append(f.Sources, Source{Cluster: cluster, Traffic: netv1alpha1.TrafficActive, Endpoints: byCluster[cluster].pods()})
		}
	}
}

// importBehind stands in for the ServiceImport that an import lacks if only annotations ask for it. Derived may be nil.
func importBehind(f *Fill, derived *corev1.Service) *Import {
	imported := &Import{OnlyAnnotated: true}
	if derived == nil {
		for _, problem := range f.Status.Problems {
			if problem.Reason == netv1alpha1.ReasonNotExported || problem.Reason == netv1alpha1.ReasonNotAConsumer {
				imported.Conditions = []metav1.Condition{conditions.FromProblem(netv1alpha1.ConditionReady, metav1.ConditionFalse, problem)}
			}
		}
		return imported
	}
	imported.Derived = derived.Name
	imported.IPs = slices.DeleteFunc(slices.Clone(derived.Spec.ClusterIPs), func(ip string) bool { return ip == corev1.ClusterIPNone })
	imported.Conditions = []metav1.Condition{conditions.True(netv1alpha1.ConditionReady, netv1alpha1.ReasonReady, "")}
	for _, exporter := range remembered(derived).Clusters {
		imported.Exporters = append(imported.Exporters, exporter.Cluster)
	}
	return imported
}

// remembered returns the merged service that a derived Service, which may be nil, holds for an import that has no other place for it.
func remembered(derived *corev1.Service) (service netv1alpha1.MergedService) {
	if derived == nil || json.Unmarshal([]byte(derived.Annotations[records.AnnotationMergedService]), &service) != nil {
		return netv1alpha1.MergedService{}
	}
	return service
}
