package trafficmanager

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// readOnlyAzure has no method for a write, so one would panic.
type readOnlyAzure struct {
	tm.Client
	profiles []tm.Profile
}

func (a *readOnlyAzure) ListProfiles(context.Context, string) ([]tm.Profile, error) {
	return a.profiles, nil
}

func (a *readOnlyAzure) GetProfile(_ context.Context, key tm.ProfileKey) (*tm.Profile, error) {
	for _, p := range a.profiles {
		if p.ProfileKey == key {
			return &p, nil
		}
	}
	return nil, nil
}

func TestACededProfileStaysCeded(t *testing.T) {
	object := &profile{ObjectMeta: metav1.ObjectMeta{Namespace: web.Namespace, Name: web.Name, UID: "old"}}
	object.Spec.ResourceGroup = "fleet"
	named := func(name string, tags tm.Tags) []tm.Profile {
		key := tm.ProfileKey{ResourceGroup: "fleet", Name: name}
		return []tm.Profile{{ProfileKey: key, ID: "/" + name, RelativeName: "shop-web", Tags: tags.With(tagProfile, web.String())}}
	}
	object.Status.DNSName, object.Status.ResourceID = "shop-web.trafficmanager.net", "/fleet-old"
	for _, stage := range []struct {
		newOwner string
		profiles []tm.Profile
	}{
		{"takes it over", named("fleet-old", tm.Tags{tagOwner: "new"})},
		{"deletes it", nil},
		{"creates it again", named("fleet-new", nil)},
	} {
		p := &pass{reconciler: &reconciler{hub: &hub{}, azure: &readOnlyAzure{profiles: stage.profiles}}, key: web}
		outcome := p.syncProfile(t.Context(), object)
		if outcome.cededID != "/fleet-old" {
			t.Fatalf("after the new owner %s, the outcome is %+v", stage.newOwner, outcome)
		}
		object.Status = profileStatus(object, outcome, nil)
	}
}
