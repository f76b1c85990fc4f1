package overview

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
)

// Filled is a user's Service that asks for a service with the import annotation.
type Filled struct {
	Cluster string `json:"cluster"`
	Service string `json:"service"`
}

func (s *Service) addFill(member string, fill *observed.Fill) {
	s.Filled = append(s.Filled, Filled{Cluster: member, Service: fill.Service.Name})
	if !fill.Answered() {
		s.Problems = append(s.Problems, observed.ReasonNotFilled)
		return
	}
	for _, problem := range fill.Status.Problems {
		s.Problems = append(s.Problems, problem.Reason)
	}
}

// markDrained takes the conditions of a cluster's export.
func (s *Service) markDrained(cluster string, conditions []metav1.Condition) {
	if meta.IsStatusConditionTrue(conditions, netv1alpha1.ConditionDrained) {
		s.setDrained(cluster)
	}
}

func (s *Service) setDrained(clusters ...string) {
	for i, exporter := range s.Exporters {
		s.Exporters[i].Drained = exporter.Drained || slices.Contains(clusters, exporter.Cluster)
	}
}

// setMinReady keeps the first value, which is the hub's if that has one.
func (s *Service) setMinReady(minReady int32) {
	if minReady > 1 {
		s.MinReady = cmp.Or(s.MinReady, minReady)
	}
}

// finishTraffic is called once all exporters and filled Services are known.
func (s *Service) finishTraffic() {
	slices.SortFunc(s.Filled, func(a, b Filled) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Service, b.Service))
	})
	ready := 0
	for _, exporter := range s.Exporters {
		if !exporter.Drained {
			ready += exporter.Ready
		}
	}
	if ready < int(s.MinReady) {
		s.Problems = append(s.Problems, observed.ReasonBelowMinReady)
	}
}

// String is for a table.
func (e Exporter) String() string {
	switch {
	case e.Drained:
		return e.Cluster + " (drained)"
	case e.Nodes > 0:
		return e.Cluster + " (nodes)"
	}
	return e.Cluster
}
