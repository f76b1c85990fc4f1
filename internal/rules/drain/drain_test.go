package drain

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

func TestTheAnnotationAsPeopleTypeIt(t *testing.T) {
	const key = netv1alpha1.AnnotationDrain
	for _, test := range []struct {
		key, value string
		want       bool
		problem    string
	}{
		{key: key, value: "true", want: true},
		{key: key, value: " TRUE\n", want: true},
		{key: key, value: "false"},
		{key: netv1alpha1.AnnotationRegion, value: "true"},
		{key: key, value: "", problem: `is ""`},
		{key: key, value: "ture", problem: `is "ture"`},
		{key: key + "ed", value: "true", problem: `drained" of namespace`},
	} {
		var namespace corev1.Namespace
		namespace.Annotations = map[string]string{test.key: test.value}
		got, problem := Requested(&namespace)
		if got != test.want || (problem == nil) != (test.problem == "") || problem != nil && !strings.Contains(problem.Message, test.problem) {
			t.Errorf("%s=%q gives %t with %v", test.key, test.value, got, problem)
		}
	}
}
