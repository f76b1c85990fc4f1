package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Forecast is what a drain will do to the services that a member has ready pods for, going by the hub's records.
type Forecast struct {
	// Moves are the services whose calls all go elsewhere.
	Moves []string `json:"moves"`
	// Stays are those that the member goes on serving, wholly or in part.
	Stays []Note `json:"stays,omitempty"`
	// Headless are those whose pods in the member leave DNS.
	Headless []string `json:"headless,omitempty"`
	// Short are those that are left with fewer ready pods than their min-ready.
	Short []Note `json:"short,omitempty"`
	// OwnsLoadBalancers is true if the member itself has MultiClusterServices with an address.
	OwnsLoadBalancers bool `json:"ownsLoadBalancers,omitempty"`
}

// Note says something about one service.
type Note struct {
	Service string `json:"service"`
	Message string `json:"message"`
}

func forecast(hub *observed.Hub, member string) Forecast {
	f := Forecast{Moves: []string{}, OwnsLoadBalancers: ownsLoadBalancers(hub.Member(member, ""))}
	byName := func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }
	for _, key := range slices.SortedFunc(maps.Keys(hub.Services), byName) {
		service := hub.Service(key)
		own, exports := service.Exporter(member)
		if !exports || !offersPods(service, own) {
			continue
		}
		heirs := heirsOf(hub, service, member)
		if why := whyItStays(hub, service, own, heirs); why != "" {
			f.Stays = append(f.Stays, Note{key.String(), why})
		} else {
			f.Moves = append(f.Moves, key.String())
		}
		if len(heirs) == 0 {
			continue
		}
		merged, podsLeft := service.Merged(), 0
		for _, heir := range heirs {
			podsLeft += heir.Ready
		}
		if merged.Type == netv1alpha1.Headless {
			f.Headless = append(f.Headless, key.String())
		} else if podsLeft < int(merged.MinReady) {
			f.Short = append(f.Short, Note{key.String(), fmt.Sprintf("%d left, and its min-ready is %d", podsLeft, merged.MinReady)})
		}
	}
	return f
}

// offersPods reports whether an exporter could take calls. A weight does not apply to a headless service.
func offersPods(service observed.HubService, e observed.Exporter) bool {
	hasWeight := !e.Policy.Drained || service.Merged().Type == netv1alpha1.Headless
	return e.Ready > 0 && hasWeight && meta.IsStatusConditionTrue(e.Conditions, netv1alpha1.ConditionReady)
}

// heirsOf returns the exporters that can take over from a member.
func heirsOf(hub *observed.Hub, service observed.HubService, member string) []observed.Exporter {
	return slices.DeleteFunc(slices.Clone(service.Exporters), func(e observed.Exporter) bool {
		status := hub.Member(e.Cluster, "")
		isOut := status != nil && (status.Drained || status.State == observed.Stale)
		return e.Cluster == member || isOut || !offersPods(service, e)
	})
}

// whyItStays returns "" if the heirs can take all of an exporter's calls.
func whyItStays(hub *observed.Hub, service observed.HubService, own observed.Exporter, heirs []observed.Exporter) string {
	if len(heirs) == 0 {
		return whyNoHeir(hub, service, own.Cluster)
	}
	var reasons, ports, importers []string
	movesByPort := service.Merged().Type != netv1alpha1.Headless
	for _, port := range own.Properties.Ports {
		if movesByPort && !slices.ContainsFunc(heirs, func(e observed.Exporter) bool { return hasPort(e, port) }) {
			ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		}
	}
	if len(ports) > 0 {
		reasons = append(reasons, "no other cluster serves port "+text.Few(ports, 5))
	}
	for _, importer := range service.Importers {
		if own.Allows(importer) && !slices.ContainsFunc(heirs, func(e observed.Exporter) bool { return e.Allows(importer) }) {
			importers = append(importers, importer)
		}
	}
	if len(importers) > 0 {
		reasons = append(reasons, "no other cluster exports it to "+text.Few(importers, 5))
	}
	return strings.Join(reasons, "; ")
}

func hasPort(e observed.Exporter, port netv1alpha1.ServicePort) bool {
	return slices.ContainsFunc(e.Properties.Ports, func(p netv1alpha1.ServicePort) bool {
		return p.Port == port.Port && p.Protocol == port.Protocol
	})
}

func whyNoHeir(hub *observed.Hub, service observed.HubService, member string) string {
	var reasons []string
	for _, e := range service.Exporters {
		switch status := hub.Member(e.Cluster, ""); {
		case e.Cluster == member:
		case !meta.IsStatusConditionTrue(e.Conditions, netv1alpha1.ConditionReady):
			reasons = append(reasons, "the hub has not admitted the export of "+e.Cluster)
		case e.Ready == 0:
			reasons = append(reasons, e.Cluster+" has no ready pod")
		case !offersPods(service, e):
			reasons = append(reasons, e.Cluster+" has weight 0")
		case status != nil && status.State == observed.Stale:
			reasons = append(reasons, e.Cluster+" is stale")
		default:
			reasons = append(reasons, e.Cluster+" is drained too, and may get calls again")
		}
	}
	return cmp.Or(text.Few(reasons, 5), "no other cluster exports it")
}

// importersOf returns, sorted, the members that import any service that a member exports.
func importersOf(hub *observed.Hub, member string) []string {
	importers := sets.New[string]()
	for _, service := range hub.Services {
		if _, exports := service.Exporter(member); exports {
			importers.Insert(service.Importers...)
		}
	}
	return sets.List(importers)
}

func (f Forecast) lines(member string) (lines []string) {
	notes := func(heading string, notes []Note) {
		if len(notes) > 0 {
			lines = append(lines, heading)
		}
		for _, note := range notes {
			lines = append(lines, "  "+note.Service+": "+note.Message)
		}
	}
	notes(fmt.Sprintf("These services stay on %s, because a drain never empties a service:", member), f.Stays)
	if len(f.Headless) > 0 {
		lines = append(lines, fmt.Sprintf("These services are headless, so the names of their pods in %s leave the fleet's DNS:", member))
	}
	for _, service := range f.Headless {
		lines = append(lines, "  "+service)
	}
	notes("These services are left with too few ready pods:", f.Short)
	if f.OwnsLoadBalancers {
		lines = append(lines, member+" has MultiClusterServices. Those in node mode go on passing calls through its nodes.")
	}
	if len(f.Moves) == 0 {
		return append(lines, "No service moves wholly to other clusters.")
	}
	return append(lines, "Moving to other clusters: "+text.Few(f.Moves, 10))
}
