package nodeports

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

var web = types.NamespacedName{Namespace: "shop", Name: "web"}

// The numbers are from sha256sum: exporters of different versions must agree on them.
func TestCandidatesNeverChangeAndLieInTheUpperBand(t *testing.T) {
	if got, want := Candidates(web, 80)[:2], []int32{30374, 31783}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for i := range 1000 {
		candidates := Candidates(types.NamespacedName{Namespace: "shop", Name: fmt.Sprint(i)}, 80)
		if slices.Min(candidates) < first || slices.Max(candidates) > last {
			t.Fatalf("%v are out of range", candidates)
		}
	}
}

func TestChooseTakesAPinThenWhatItHasThenACandidate(t *testing.T) {
	http, admin := Candidates(web, 80), Candidates(web, 81)
	for name, test := range map[string]struct {
		pinned, current, want ByPort
		taken                 []int32
	}{
		"all is free":                 {want: ByPort{80: http[0], 81: admin[0]}},
		"a candidate is taken":        {taken: http[:2], want: ByPort{80: http[2], 81: admin[0]}},
		"all candidates are taken":    {taken: http, want: ByPort{81: admin[0]}},
		"a port in use does not move": {current: ByPort{80: 30001, 82: 30002}, want: ByPort{80: 30001, 81: admin[0]}},
		"a pin takes another port's":  {pinned: ByPort{81: 30001}, current: ByPort{80: 30001}, want: ByPort{80: http[0], 81: 30001}},
		"a pin is taken": {
			pinned: ByPort{80: 30002}, current: ByPort{80: 30001}, taken: []int32{30002}, want: ByPort{80: 30001, 81: admin[0]},
		},
	} {
		isFree := func(nodePort int32) bool { return !slices.Contains(test.taken, nodePort) }
		if got := Choose(web, []int32{81, 80, 80}, test.pinned, test.current, isFree); !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestParseReadsPairsAsPeopleTypeThem(t *testing.T) {
	for _, typed := range []string{"80:31080,443:31443", " 443 : 31443\n80=31080, ", "80:31080, 80:31080, 443:31443"} {
		if got, err := Parse(typed); err != nil || got.String() != "80:31080,443:31443" {
			t.Errorf("%q: got %v, %v", typed, got, err)
		}
	}
	for typed, says := range map[string]string{
		"": "names no port", "31080": "such as 80:31080", "http:31080": "such as", "80:70000": "such as", "80:-1": "such as",
		"80:31080,80:31081": "two node ports", "80:31080,81:31080": "to two ports",
	} {
		if _, err := Parse(typed); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want an error that says %q", typed, err, says)
		}
	}
}
