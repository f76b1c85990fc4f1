package trafficmanager

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/fleet/records"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

const address = "198.18.0.1"

var web = types.NamespacedName{Namespace: "shop", Name: "web"}

func ipID(name string) string {
	return tm.PublicIPID{Subscription: "home", ResourceGroup: "MC_west", Name: name}.String()
}

// fitClaim is a live member's export of weight 1, whose mcs has found the public IP of the member's name.
func fitClaim(cluster string) claim {
	record := &exportRecord{ObjectMeta: metav1.ObjectMeta{Name: names.Record(web)}}
	record.Spec.ServiceReference.ObjectReference = records.Reference(cluster, "Service", web)
	record.Spec.Type, record.Spec.IPFamilies = netv1alpha1.ClusterSetIP, []corev1.IPFamily{corev1.IPv4Protocol}
	record.Spec.Ports = []netv1alpha1.ServicePort{{Port: 80}}
	record.Spec.Frontend = netv1alpha1.Frontend{ServiceType: corev1.ServiceTypeLoadBalancer, Address: address}
	record.Status.Conditions = []metav1.Condition{{Type: netv1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	c := claim{cluster: cluster, service: web, name: cluster, known: true, published: true, record: record, hasReadyPod: true}
	reports(tm.Report{ID: ipID(cluster)})(&c)
	return c
}

type change = func(*claim)

func reports(report tm.Report) change {
	return func(c *claim) {
		report.Frontend = c.record.Spec.Frontend
		metav1.SetMetaDataAnnotation(&c.record.ObjectMeta, netv1alpha1.AnnotationPublicIP, report.Encode())
	}
}

func limitedBy(key, value string) change {
	return func(c *claim) {
		c.groups = allowedGroupsOf(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}}, "home")
	}
}

func readIP(id tm.PublicIPID, _ netip.Addr) (*tm.PublicIP, *finding) {
	ip := &tm.PublicIP{Address: netip.MustParseAddr(address), HasDNSLabel: id.Name != "bare"}
	switch id.Name {
	case "missing":
		return nil, nil
	case "unreadable":
		return nil, invalidf("403")
	case "other-address":
		ip.Address = ip.Address.Next()
	case "other-service":
		ip.Tags = tm.Tags{"K8s-Azure-Service": "shop/api"}
	case "shared":
		ip.Tags = tm.Tags{tagServices: "shop/api,shop/web"}
	}
	return ip, nil
}

func TestVerdicts(t *testing.T) {
	const groups = netv1alpha1.AnnotationPublicIPGroups
	var (
		targets = func(ip string) change {
			return func(c *claim) { c.existing = &tm.Endpoint{PublicIP: ipID(ip), Enabled: true} }
		}
		claims      = func(ip string) change { return reports(tm.Report{ID: ipID(ip)}) }
		serving     = targets("west")
		noExport    = func(c *claim) { c.record = nil }
		unpublished = func(c *claim) { c.published = false }
		unknown     = func(c *claim) { c.known = false }
		noMCS       = reports(tm.Report{Problem: "no cloud config\n"})
		shown       = func(reason netv1beta1.EndpointReason) change {
			return func(c *claim) { c.last = netv1beta1.TrafficManagerEndpoint{Name: "west", Reason: reason} }
		}
		weightless = func(c *claim) { c.record.Spec.Policy.Drained = true }
		backendOff = func(c *claim) { c.backendOff = true }
		disabled   = func(c *claim) { c.existing.Enabled = false }
		byDefault  = func(flag string) change {
			defaults, err := ParseDefaultGroups(flag)
			if err != nil {
				t.Fatal(err)
			}
			return func(c *claim) { c.groups = defaults.of(c.cluster, c.groups, "home") }
		}
		movedTo = func(address string) change { return func(c *claim) { c.record.Spec.Frontend.Address = address } }
	)
	for name, test := range map[string]struct {
		changes []change
		want    action
		phrase  string
	}{
		"fit":                                {nil, serve, ""},
		"withdrawn":                          {[]change{serving, noExport}, remove, ""},
		"missing from a hub that is filling": {[]change{serving, noExport, unpublished}, keep, "yet to publish"},
		"unfit in a backup": {
			[]change{serving, unpublished, func(c *claim) { c.record.Spec.Exposure.Internal = true }}, keep, "yet to publish",
		},
		"new in a backup":               {[]change{unpublished}, keep, "yet to publish"},
		"with another IP in a backup":   {[]change{targets("newer"), unpublished}, keep, "yet to publish"},
		"unchanged in a backup":         {[]change{serving, unpublished}, serve, ""},
		"of weight 0":                   {[]change{serving, weightless}, remove, ""},
		"of weight 0, without a config": {[]change{serving, weightless, noMCS}, park, ""},
		"of weight 0 in a backup":       {[]change{serving, weightless, noMCS, unpublished}, keep, "yet to publish"},
		"parked before a restart":       {[]change{serving, disabled, weightless, unpublished}, park, ""},
		"parked, and given a weight":    {[]change{serving, disabled, noMCS}, serve, ""},
		"parked, and forbidden":         {[]change{serving, weightless, noMCS, limitedBy(groups, "a")}, remove, "allows it no"},
		"of a backend of weight 0":      {[]change{serving, backendOff}, remove, ""},
		"of one, without a config":      {[]change{serving, backendOff, noMCS}, park, ""},
		"of one, on an emptied hub":     {[]change{serving, backendOff, noExport, unpublished, unknown}, park, ""},
		"of one, and withdrawn":         {[]change{serving, backendOff, noExport}, remove, ""},
		"leaving":                       {[]change{serving, unpublished, func(c *claim) { c.leaving = true }}, remove, ""},
		"never known":                   {[]change{serving, noExport, unknown}, keep, "does not know the cluster"},
		"still not known":               {[]change{serving, noExport, unknown, shown(netv1beta1.EndpointMemberUnknown)}, keep, "does not know"},
		"known once, and removed":       {[]change{serving, noExport, unknown, shown(netv1beta1.EndpointMemberStale)}, retire, "without leaving"},
		"being removed":                 {[]change{serving, func(c *claim) { c.dropped = true }}, retire, "without leaving"},
		"speaking for another":          {[]change{func(c *claim) { c.cluster = "east" }}, remove, "speaks for"},
		"not yet admitted":              {[]change{func(c *claim) { c.record.Status.Conditions = nil }}, keep, "waiting for hub-net"},
		"refused by hub-net": {
			[]change{func(c *claim) { c.record.Status.Conditions[0].Status = metav1.ConditionFalse }}, remove, "refuses its export",
		},
		"from an older member-net": {
			[]change{serving, func(c *claim) { c.record.Spec.Frontend = netv1alpha1.Frontend{} }}, keep, "upgrade its agents",
		},
		"without an address":            {[]change{serving, movedTo("")}, keep, "no load balancer address"},
		"with a private address":        {[]change{serving, movedTo("10.1.0.9")}, remove, "internal address"},
		"with a report of an old one":   {[]change{serving, movedTo("198.18.0.9")}, keep, "waiting for its mcs"},
		"without a cloud config":        {[]change{noMCS}, keep, "no cloud config "},
		"adopted, without a config":     {[]change{serving, noMCS}, serve, ""},
		"naming a path":                 {[]change{claims("west/../x")}, remove, "not the ID of a public IP"},
		"naming no IP":                  {[]change{claims("missing")}, remove, "no such IP"},
		"naming another address":        {[]change{claims("other-address")}, remove, "no such IP"},
		"naming another service's IP":   {[]change{claims("other-service")}, remove, "does not list shop/web"},
		"adopted with another's tag":    {[]change{targets("other-service"), claims("other-service")}, serve, ""},
		"naming a shared IP":            {[]change{claims("shared")}, serve, ""},
		"without a DNS label":           {[]change{claims("bare")}, remove, "no DNS label"},
		"that the hub cannot read":      {[]change{serving, claims("unreadable")}, keep, "403"},
		"in an allowed group":           {[]change{limitedBy(groups, "a, mc_WEST")}, serve, ""},
		"in a group allowed by ID":      {[]change{limitedBy(groups, "/subscriptions/HOME/resourcegroups/MC_west/")}, serve, ""},
		"in another subscription's":     {[]change{limitedBy(groups, "/subscriptions/away/resourceGroups/MC_west")}, remove, "allows it no"},
		"forbidden while it is silent":  {[]change{serving, noExport, unpublished, limitedBy(groups, "a")}, remove, "allows it no"},
		"without a default limit":       {[]change{byDefault("*")}, serve, ""},
		"in its group by default":       {[]change{byDefault("east=a, West=MC_west")}, serve, ""},
		"in everyone's group":           {[]change{byDefault("west=a,MC_west")}, serve, ""},
		"in another member's group":     {[]change{byDefault("east=MC_west")}, remove, "the flag --public-ip-resource-groups"},
		"allowed despite the default":   {[]change{limitedBy(groups, "MC_west"), byDefault("a")}, serve, ""},
		"forbidden despite the default": {[]change{limitedBy(groups, "a"), byDefault("MC_west")}, remove, "the annotation"},
		"under an empty limit":          {[]change{serving, limitedBy(groups, " ")}, keep, "list the names or IDs"},
		"outside a misspelt limit":      {[]change{limitedBy(strings.TrimSuffix(groups, "s"), "a")}, keep, "misspelt"},
		"within a limit with a mistake": {[]change{limitedBy(groups, "MC_west, a/b")}, serve, "list the names or IDs"},
	} {
		c := fitClaim("west")
		for _, change := range test.changes {
			change(&c)
		}
		got, message := c.judge(readIP), ""
		if got.finding != nil {
			message = got.finding.message
		}
		if got.action != test.want || !strings.Contains(message, test.phrase) || (message == "") != (test.phrase == "") {
			t.Errorf("an export %s: got action %d with %q, want %d with %q", name, got.action, message, test.want, test.phrase)
		}
	}
}

func TestADefaultLimitWithAMistakeIsRefused(t *testing.T) {
	for _, flag := range []string{"", " , ", "west=", "=a", "west = a", "west=a/b", "a;b", "*,a", "we_st=a"} {
		if _, err := ParseDefaultGroups(flag); err == nil {
			t.Errorf("%q is accepted", flag)
		}
	}
}

func TestAnEndpointBelongsToItsBackendOrElseToTheOldestForItsService(t *testing.T) {
	var backends []*backend
	for _, spec := range [][2]string{{"old", "web"}, {"new", "web"}, {"api", "api"}} {
		b := &backend{ObjectMeta: metav1.ObjectMeta{UID: types.UID(spec[0])}}
		b.Spec.Backend.Name = spec[1]
		backends = append(backends, b)
	}
	for name, want := range map[string]*backend{
		"fleet-new#web#west": backends[1], "fleet-former#web#west": backends[0], "fleet-api#web#west": backends[2],
		"fleet-former#gone#west": nil, "fleet-web": nil, "mine#web#west": nil,
	} {
		if got := ownerOf(tm.Endpoint{Name: name, PublicIP: ipID("a")}, backends); got != want {
			t.Errorf("%s belongs to %v, want %v", name, got, want)
		}
	}
}

func TestAFailedWriteDoesNotMakeAnUnknownMemberPassForOneThatLeft(t *testing.T) {
	c := claim{cluster: "west", name: "west", existing: &tm.Endpoint{Name: "west", PublicIP: ipID("west"), Weight: 1}}
	for range 2 {
		v := c.judge(readIP)
		if v.action != keep {
			t.Fatalf("with the status %+v the action is %d", c.last, v.action)
		}
		// The plan enables the endpoint, since no other serves, but Azure still has it disabled.
		wishes := plan([]backendPlan{{1, []*candidate{{claim: c, verdict: v}}}}, []tm.Endpoint{*c.existing})
		c.last = backendOutcome{wishes: wishes[0]}.endpoints()[0]
	}
}
