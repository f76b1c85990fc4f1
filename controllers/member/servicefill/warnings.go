package servicefill

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

const (
	eventAction = "Import"
	// reasonResolved is that of a Normal event. Warnings are listed for an hour, and would otherwise seem to stand.
	reasonResolved = "ImportWarningsResolved"
)

var warnedServices = prometheus.NewDesc("fleetnet_filled_service_warnings",
	"Services with the import annotation that have a Warning of this reason.", []string{"reason"}, nil)

// warnings records a Service's problems as events: once, and again before the API server forgets them.
type warnings struct {
	events conditions.Recorder

	mu sync.Mutex
	// shown holds each Service's warnings by their reason.
	shown map[types.NamespacedName]map[string]warning
}

type warning struct {
	message string
	at      time.Time
}

func newWarnings(events conditions.Recorder) *warnings {
	return &warnings{events: events, shown: map[types.NamespacedName]map[string]warning{}}
}

func (w *warnings) show(service *corev1.Service, problems []conditions.Problem, now time.Time) {
	// The recorder would count a second event of one reason as a repeat, and drop its message.
	current := map[string]warning{}
	for _, problem := range problems {
		if earlier, ok := current[problem.Reason]; ok {
			problem.Message = earlier.message + "\n" + problem.Message
		}
		current[problem.Reason] = warning{problem.Message, now}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	key := client.ObjectKeyFromObject(service)
	before := w.shown[key]
	for reason, due := range current {
		if last := before[reason]; last.message == due.message && now.Sub(last.at) < conditions.EventRenewal {
			current[reason] = last
			continue
		}
		conditions.Warn(w.events, service, eventAction, conditions.Problem{Reason: reason, Message: due.message})
	}
	if w.shown[key] = current; len(current) > 0 {
		return
	}
	delete(w.shown, key)
	if len(before) > 0 {
		w.events.Eventf(service, nil, corev1.EventTypeNormal, reasonResolved, eventAction, "the earlier warnings about the import no longer apply")
	}
}

func (w *warnings) forget(service types.NamespacedName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.shown, service)
}

func (w *warnings) registerMetrics() error {
	return metrics.Registry.Register(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		counts := map[string]float64{}
		w.mu.Lock()
		for _, byReason := range w.shown {
			for reason := range byReason {
				counts[reason]++
			}
		}
		w.mu.Unlock()
		for reason, count := range counts {
			out <- prometheus.MustNewConstMetric(warnedServices, prometheus.GaugeValue, count, reason)
		}
	}))
}
