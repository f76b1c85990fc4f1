package chaos_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

// longestSilence is how long a service may lag before the user's object must say so.
const longestSilence = 30 * time.Second

// endure replaces the pods while obstacles stand. What they do not touch must follow, and what lags must say so.
func (r *run) endure(roundBegan time.Time, obstacles ...*obstacle) {
	fleettest.Within(r, patience, r.programsAtWork)
	r.note("replace the pods of every service")
	started := time.Now()
	r.workload.roll()
	r.applyAll()

	var reported []string
	silentSince := map[subject]time.Time{}
	fleettest.Within(r, patience, func() error {
		looked := time.Now()
		lags, err := differences(r.Context(), r.fleet, r.workload.services)
		if err != nil {
			return err
		}
		var unsettled []error
		stillSilent := map[subject]time.Time{}
		reported = nil
		for s, lag := range lags {
			held := r.heldByExporter(r.Context(), s.service)
			reason := cmp.Or(r.reportOn(s, roundBegan), held)
			if !touched(s, obstacles) && held == "" {
				unsettled = append(unsettled, fmt.Errorf("no obstacle touches %s, but it does not follow: %w", s, lag))
			} else if reason != "" {
				reported = append(reported, fmt.Sprintf("%s (%s)", s, reason))
			}
			if reason != "" {
				continue
			}
			if stillSilent[s] = silentSince[s]; stillSilent[s].IsZero() {
				stillSilent[s] = looked
			}
			if looked.Sub(stillSilent[s]) < longestSilence {
				unsettled = append(unsettled, lag)
			} else {
				r.violation("%s has lagged for %s, and no object of the user's says so", s, longestSilence)
				r.Log(lag)
			}
		}
		silentSince = stillSilent
		time.Sleep(samplePeriod)
		return errors.Join(unsettled...)
	})
	slices.Sort(reported)
	r.note("after %s all follows but %d, which say so: %s",
		time.Since(started).Round(time.Millisecond), len(reported), strings.Join(reported, ", "))
}

// programsAtWork waits out a lease: a program that is not running can say nothing.
func (r *run) programsAtWork() error {
	errs := []error{hasMetric(r.fleet.HubNet, "fleetnet_services ")}
	for _, member := range r.fleet.Members {
		errs = append(errs, hasMetric(member.Net, "fleetnet_hub_connected 1"), hasMetric(member.MCS, "fleetnet_hub_connected 1"))
	}
	return errors.Join(errs...)
}

func hasMetric(process *localfleet.Process, linePrefix string) error {
	response, err := http.Get(process.MetricsURL)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	if !strings.Contains(string(metrics), "\n"+linePrefix) {
		return errors.Join(err, fmt.Errorf("the metrics of %s lack %q", process.Name, linePrefix))
	}
	return nil
}

// usersKinds are, for each layer, the kinds on which a user would look.
var usersKinds = map[layer][]metav1.TypeMeta{
	inImport: {{APIVersion: fleetVersion, Kind: "ServiceImport"}, {APIVersion: standardVersion, Kind: "ServiceImport"}},
	inPool:   {{APIVersion: fleetVersion, Kind: "MultiClusterService"}},
	onHub:    {{APIVersion: fleetVersion, Kind: "ServiceExport"}, {APIVersion: standardVersion, Kind: "ServiceExport"}},
}

const (
	fleetVersion    = "networking.fleet.azure.com/v1alpha1"
	standardVersion = "multicluster.x-k8s.io/v1beta1"
)

// reportOn returns the reason that the user is given for a subject's lag, or "".
func (r *run) reportOn(s subject, since time.Time) string {
	member := r.fleet.Members[slices.IndexFunc(r.fleet.Members, func(m *localfleet.Member) bool { return m.Name == s.member })]
	if s.layer == inFill {
		return warningOnFills(r.Context(), member, s.service)
	}
	reason, hasObject := faultOn(r.Context(), member, s.service, usersKinds[s.layer])
	if hasObject {
		return reason
	}

	// With no object to carry a condition, there is an event, or the condition of the object that asked for it.
	var events eventsv1.EventList
	_ = member.List(r.Context(), &events, client.InNamespace(namespace)) // An error shows as silence.
	for _, event := range events.Items {
		isRecent := event.EventTime.After(since) || event.Series != nil
		if event.Regarding.Name == s.service && event.Reason == "WriteFailed" && isRecent {
			return "an event"
		}
	}
	reason, _ = faultOn(r.Context(), member, s.service, usersKinds[inPool])
	for _, exporter := range r.fleet.Members {
		if reason == "" && s.layer == inImport {
			reason, _ = faultOn(r.Context(), exporter, s.service, usersKinds[onHub])
		}
	}
	return reason
}

// everydayReasons are true of healthy fleets too, and so tell nobody of a lag.
var everydayReasons = []string{
	"NotExported", "NotAConsumer", "UnknownServiceImport", "NoEndpoints", "NoPodUp", "ServiceNotFound", "NoService", "Provisioning",
}

func faultOn(ctx context.Context, cluster client.Reader, name string, kinds []metav1.TypeMeta) (reason string, hasObject bool) {
	for _, kind := range kinds {
		raw := &unstructured.Unstructured{}
		raw.SetGroupVersionKind(kind.GroupVersionKind())
		var object struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		if cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, raw) != nil ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &object) != nil {
			continue
		}
		hasObject = true
		for _, c := range object.Status.Conditions {
			isFault := map[string]metav1.ConditionStatus{
				"Ready": "False", "HubConnected": "False", "EndpointsAccepted": "False", "Degraded": "True", "Stale": "True",
			}[c.Type] == c.Status
			// An export's Ready condition fails whenever its Service is missing.
			repeatsValid := c.Reason == "Failed" && strings.HasPrefix(c.Message, "there is no Service")
			if isFault && !repeatsValid && !slices.Contains(everydayReasons, c.Reason) {
				return c.Reason, true
			}
		}
	}
	return "", hasObject
}
