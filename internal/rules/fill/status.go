package fill

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/kube/conditions"
)

// AnnotationStatus holds a [Status] as JSON. The Service is the user's to write, so the annotation is on a slice of ours that
// has no endpoints, like the placeholder that Kubernetes gives a Service without pods.
const AnnotationStatus = "networking.fleet.azure.com/import-status"

// Settings are what is in force for a Service. They differ from its annotations while those have a mistake.
type Settings struct {
	// Import is empty if the Service gets nothing.
	Import string `json:"import,omitempty"`
	// Clusters is empty for all exporters.
	Clusters []string `json:"clusters,omitempty"`
	// Ports are those of the Service that get endpoints.
	Ports []Port `json:"ports,omitempty"`
}

// Takes reports whether the Service is to get an exporter's endpoints.
func (s Settings) Takes(cluster string) bool {
	return len(s.Clusters) == 0 || slices.Contains(s.Clusters, cluster)
}

// Status is what member-net has made of a Service's annotations.
type Status struct {
	Settings `json:",inline"`

	// Observed is a digest of the annotations that the status answers.
	Observed string               `json:"observed"`
	Problems []conditions.Problem `json:"problems,omitempty"`
}

// Answers reports whether the status is about the annotations that a Service has now.
func (s Status) Answers(service *corev1.Service) bool { return s.Observed == digest(service) }

func digest(service *corev1.Service) string {
	encoded, _ := json.Marshal(Annotations(service)) // Strings always encode, and keys are sorted.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Encode returns the value of [AnnotationStatus].
func (s Status) Encode() string {
	encoded, _ := json.Marshal(s) // Strings and numbers always encode.
	return string(encoded)
}

// StatusOf returns the status that a slice holds, if any.
func StatusOf(slice *discoveryv1.EndpointSlice) (Status, bool) {
	var status Status
	encoded, isSet := slice.Annotations[AnnotationStatus]
	if !isSet || json.Unmarshal([]byte(encoded), &status) != nil {
		return Status{}, false
	}
	return status, true
}

// KeepHubVerdicts takes over the stored problems that only the hub can confirm or end, so that a new connection writes nothing.
func (s *Status) KeepHubVerdicts(stored Status) {
	verdicts := []string{netv1alpha1.ReasonNotExported, netv1alpha1.ReasonNotAConsumer, netv1alpha1.ReasonUnknownCluster}
	for _, problem := range stored.Problems {
		if stored.Observed == s.Observed && slices.Contains(verdicts, problem.Reason) && !slices.Contains(s.Problems, problem) {
			s.Problems = append(s.Problems, problem)
		}
	}
}
