package policy

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

const (
	weight    = netv1alpha1.AnnotationWeight
	priority  = netv1alpha1.AnnotationPriority
	affinity  = netv1alpha1.AnnotationAffinity
	consumers = netv1alpha1.AnnotationConsumers
	minReady  = netv1alpha1.AnnotationMinReady
)

var lastGood = Policy{
	ExportPolicy: netv1alpha1.ExportPolicy{Priority: 7, Drained: true, Consumers: []string{"old"}},
	Affinity:     netv1alpha1.AffinityRemote, MinReady: 4,
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	got, problems := Parse(lastGood, map[string]string{
		weight: " 0\n", priority: "010", affinity: "LOCAL ", consumers: " B ,a,\n c,, a,", minReady: " 3",
	})
	want := Policy{
		ExportPolicy: netv1alpha1.ExportPolicy{Priority: 10, Drained: true, Consumers: []string{"a", "b", "c"}},
		Affinity:     netv1alpha1.AffinityLocal, MinReady: 3,
	}
	if diff := cmp.Diff(want, got); diff != "" || len(problems) > 0 {
		t.Errorf("problems %v (-want +got):\n%s", problems, diff)
	}
	if got, problems := Parse(lastGood, map[string]string{weight: "1", affinity: "none"}); !cmp.Equal(got, Policy{}) || len(problems) > 0 {
		t.Errorf("want the defaults, got %+v with %v", got, problems)
	}
}

func TestABadValueIsNamedAndKeepsTheLastGoodOne(t *testing.T) {
	good := map[string]string{weight: "0", priority: "7", affinity: "remote", consumers: "old", minReady: "4"}
	for key, values := range map[string][]string{
		weight: {"", "heavy", "-1", "1001", "0.5"}, priority: {"high", "1e2", "99999999999"},
		affinity: {"", "near"}, consumers: {"", " , ", "*", "a;b", `["a"]`}, minReady: {"", "0", "25%", "10001"},
	} {
		for _, value := range values {
			annotations := maps.Clone(good)
			annotations[key] = value
			got, problems := Parse(lastGood, annotations)
			if !cmp.Equal(got, lastGood) || len(problems) != 1 || !strings.Contains(problems[0].Message, key) {
				t.Errorf("%s=%q gives %+v with %v", key, value, got, problems)
			}
		}
	}
}

func TestAMisspeltKeyKeepsTheLastGoodValueUnlessTheRightOneIsThereToo(t *testing.T) {
	annotations := map[string]string{
		"fleet.azure.com/consumers": "typo", weight + "s": "0", priority + "-class": "high", "example.com/weight": "1",
	}
	got, problems := Parse(lastGood, annotations)
	want := Policy{ExportPolicy: netv1alpha1.ExportPolicy{Drained: true, Consumers: []string{"old"}}}
	if !cmp.Equal(got, want) || len(problems) != 2 {
		t.Errorf("got %+v with %v", got, problems)
	}
	annotations[consumers] = "new"
	if got, problems := Parse(lastGood, annotations); !cmp.Equal(got.Consumers, []string{"new"}) || len(problems) != 2 {
		t.Errorf("got %+v with %v", got, problems)
	}
	if got := Unknown(annotations); !cmp.Equal(got, []string{priority + "-class"}) {
		t.Errorf("the unknown keys are %v", got)
	}
}

func TestTheTwoKindsOfExportMustAgree(t *testing.T) {
	got, problems := Parse(lastGood, map[string]string{priority: "1", consumers: "a,b"},
		map[string]string{priority: "2", consumers: "b, a", affinity: "local"})
	want := Policy{ExportPolicy: netv1alpha1.ExportPolicy{Priority: 7, Consumers: []string{"a", "b"}}, Affinity: netv1alpha1.AffinityLocal}
	if !cmp.Equal(got, want) || len(problems) != 1 || !strings.HasPrefix(problems[0].Message, "annotation "+priority+" ") {
		t.Errorf("got %+v with %v", got, problems)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0", "10", "local", "a, b")
	f.Add("", "-1", "\x00", ",")
	f.Fuzz(func(t *testing.T, w, p, a, c string) {
		got, problems := Parse(lastGood, map[string]string{weight: w, priority: p, affinity: a, consumers: c})
		if len(got.Consumers) == 0 {
			t.Errorf("consumers %q opened the export to all", c)
		}
		for _, name := range got.Consumers {
			if len(validation.IsDNS1123Label(name)) > 0 {
				t.Errorf("%q is no member name", name)
			}
		}
		if got.Priority < 0 || got.Priority > maxNumber {
			t.Errorf("priority %d is out of range", got.Priority)
		}
		for _, problem := range problems {
			if len(problem.Message) > 2000 || !utf8.ValidString(problem.Message) || strings.Contains(problem.Message, "\n") {
				t.Errorf("unfit for a condition: %q", problem.Message)
			}
		}
	})
}

func TestTheWeightIsANumberThatOutlastsAMistake(t *testing.T) {
	type annotations = map[string]string
	for _, test := range []struct {
		exports  []annotations
		want     int32
		problems int
	}{
		{[]annotations{{weight: " 1000"}}, 1000, 0},
		{[]annotations{{}}, 0, 0},
		{[]annotations{{}, {weight: "20"}}, 20, 0},
		{[]annotations{{weight: "10"}, {weight: "20"}}, 10, 0},
		{[]annotations{{weight: "heavy"}}, 7, 1},
		{[]annotations{{weight: ""}}, 7, 1},
		{[]annotations{{weight + "s": "20"}}, 7, 1},
	} {
		got, problems := Parse(Policy{ExportPolicy: netv1alpha1.ExportPolicy{Weight: 7}}, test.exports...)
		if got.Weight != test.want || got.Drained || len(problems) != test.problems {
			t.Errorf("%v gives %+v with %v, want the weight %d", test.exports, got, problems, test.want)
		}
	}
}
