package names

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestStoredNamesNeverChange(t *testing.T) {
	web := types.NamespacedName{Namespace: "shop", Name: "web"}
	record := Record(web)
	sliceImport := SliceImport("member-1", record)
	for want, got := range map[string]string{
		"shop-web-52vprv4xd5zzkkuwlfaq":           record,
		"offer-shop-web-jmmsglg5k6xh3rjvqpae":     Offer(web),
		"member-1-shop-web-cu5zjerr2p7xscr6nnfr":  sliceImport,
		"derived-web-nf7dzjdy5vitrmvrfk77":        DerivedService(web),
		"web-member-1-3vy7pbph4ddax2qhxveb":       ImportedSlice("web", "member-1", sliceImport, "IPv4", "Active"),
		"web-member-1-72bycsqzozbuz7gohxvo":       ImportedSlice("web", "member-1", sliceImport, "IPv4", "Standby"),
		"web-fleet-member-1-56yymfmifm7kscg3ozw3": FillSlice(web, "member-1", sliceImport, "IPv4"),
		"web-fleet-status-35jagmiic4kwxpr7ino2":   FillStatus(web),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDistinctIdentitiesGetDistinctLegalNames(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few letters, many separators and long shared prefixes make the readable parts collide.
	part := func() string {
		text := strings.Repeat("a", []int{0, 0, 40, 58, 248}[random.IntN(5)])
		for range 1 + random.IntN(5) {
			text += string("ab1-."[random.IntN(5)])
		}
		return text
	}
	identities := map[string]string{}
	check := func(name string, identity ...any) {
		t.Helper()
		id := fmt.Sprintf("%#v", identity)
		if other, taken := identities[name]; taken && other != id {
			t.Fatalf("%s and %s share the name %s", id, other, name)
		}
		identities[name] = id
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
			t.Fatalf("the name %q of %s is not legal: %v", name, id, problems)
		}
	}
	for range 10000 {
		a, b, c := part(), part(), part()
		key := types.NamespacedName{Namespace: a, Name: b}
		check(Record(key), "record", a, b)
		check(Record(types.NamespacedName{Namespace: a + "-" + b, Name: c}), "record", a+"-"+b, c)
		check(Record(types.NamespacedName{Namespace: a, Name: b + "-" + c}), "record", a, b+"-"+c)
		check(Record(types.NamespacedName{Namespace: "offer-" + a, Name: b}), "record", "offer-"+a, b)
		check(Offer(key), "offer", a, b)
		check(SliceImport(a, b), "slice import", a, b)
		check(DerivedService(key), "derived", a, b)
		for _, family := range []string{"IPv4", "IPv6"} {
			check(ImportedSlice(a, b, c, family, "Standby"), "slice", a, b, c, family, "Standby")
			check(ImportedSlice(a, b, c, family, "Active"), "slice", a, b, c, family, "Active")
		}
		if problems := validation.IsDNS1035Label(DerivedService(key)); len(problems) > 0 {
			t.Fatalf("%q cannot name a Service: %v", DerivedService(key), problems)
		}
	}
}
