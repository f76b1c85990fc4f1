package servicefill

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

const (
	reporter = "member-net"
	// warningRenewal is half the time for which an API server keeps an event.
	warningRenewal = 30 * time.Minute
	// reasonResolved is that of a Normal event. Warnings are listed for an hour, and would otherwise seem to stand.
	reasonResolved = "ImportWarningsResolved"
)

var warnedServices = prometheus.NewDesc("fleetnet_filled_service_warnings",
	"Warnings that stand on Services with the import annotation.", []string{"reason"}, nil)

// warnings records a Service's problems as events: once, and again before the API server forgets them. Events are all
// that the Service shows, and client-go's recorder would fold one whose message has changed into the last of its reason.
type warnings struct {
	live client.Client

	mu sync.Mutex
	// shown holds when each of a Service's problems was last recorded.
	shown map[types.NamespacedName]map[conditions.Problem]time.Time
}

func newWarnings(live client.Client) *warnings {
	return &warnings{live: live, shown: map[types.NamespacedName]map[conditions.Problem]time.Time{}}
}

// show must not be called for one Service by two goroutines at once.
func (w *warnings) show(ctx context.Context, service *corev1.Service, problems []conditions.Problem, now time.Time) (err error) {
	key := client.ObjectKeyFromObject(service)
	w.mu.Lock()
	before := w.shown[key]
	w.mu.Unlock()

	if len(problems) == 0 {
		if len(before) > 0 {
			resolved := conditions.Problem{Reason: reasonResolved, Message: "the earlier warnings about the import no longer apply"}
			err = w.record(ctx, service, corev1.EventTypeNormal, resolved, now)
		}
		if err == nil {
			w.forget(key)
		}
		return err
	}
	current := map[conditions.Problem]time.Time{}
	for _, problem := range problems {
		if current[problem] = before[problem]; now.Sub(before[problem]) < warningRenewal {
			continue
		}
		failure := w.record(ctx, service, corev1.EventTypeWarning, problem, now)
		if err = errors.Join(err, failure); failure == nil {
			current[problem] = now
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shown[key] = current
	return err
}

func (w *warnings) record(ctx context.Context, service *corev1.Service, eventType string, problem conditions.Problem, now time.Time) error {
	return w.live.Create(ctx, &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, GenerateName: service.Name + "-"},
		Regarding:  corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID},
		EventTime:  metav1.NewMicroTime(now), ReportingController: reporter, ReportingInstance: reporter,
		Type: eventType, Action: "Import", Reason: problem.Reason, Note: conditions.EventNote(problem.Message),
	})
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
		for _, problems := range w.shown {
			for problem := range problems {
				counts[problem.Reason]++
			}
		}
		w.mu.Unlock()
		for reason, count := range counts {
			out <- prometheus.MustNewConstMetric(warnedServices, prometheus.GaugeValue, count, reason)
		}
	}))
}
