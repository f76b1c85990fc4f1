package trafficmanager

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	netv1beta1 "github.com/fleetnet/fleetnet/apis/networking/v1beta1"
	"github.com/fleetnet/fleetnet/internal/text"
	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

const ttlSeconds = 60

// profileOutcome is where a profile stands after a pass.
type profileOutcome struct {
	// inAzure is the object's own profile. It is nil if there is none, or if that is unknown.
	inAzure *tm.Profile
	unknown bool
	// fault is nil for a profile that is programmed, or that has been deleted.
	fault *finding
	// nameTaken says that the fault is another's use of the DNS name.
	nameTaken bool
	// cededID is the object's former profile, if that other has taken it over.
	cededID string
}

// syncProfile takes nil for an object that does not exist.
func (p *pass) syncProfile(ctx context.Context, object *profile) profileOutcome {
	if object == nil {
		return profileOutcome{}
	}
	deleting := object.DeletionTimestamp != nil
	if fault := checkNames(object); fault != nil && deleting {
		return profileOutcome{}
	} else if fault != nil {
		return profileOutcome{fault: fault}
	}
	found, err := p.findProfile(ctx, object)
	switch {
	case err != nil:
		return profileOutcome{unknown: true, fault: p.failed(err)}
	case deleting && found != nil && owns(object, found):
		return p.deleteProfile(ctx, found)
	case deleting:
		return profileOutcome{}
	case hasCeded(object, found):
		// Otherwise two hubs would take it in turns.
		id := object.Status.ResourceID
		if id == "" {
			id = found.ID
		}
		return profileOutcome{nameTaken: true, cededID: id, fault: invalidf("a TrafficManagerProfile of this name on another hub has "+
			"taken over %s; delete this one, which leaves Azure alone, and create it again only to take the profile back", id)}
	}
	return p.ensureProfile(ctx, object, found)
}

func checkNames(object *profile) *finding {
	switch name := relativeDNSName(object); {
	case !tm.IsGroupName(object.Spec.ResourceGroup):
		return invalidf("resourceGroup is %s, which no resource group can be called; create the profile again with the group's plain name",
			text.Quote(object.Spec.ResourceGroup))
	case slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }):
		return invalidf("the DNS name would begin with %s, but a label has at most %d characters; create the profile again with a shorter name",
			name, validation.DNS1123LabelMaxLength)
	}
	return nil
}

// findProfile returns the profile that the object made or, failing that, one that an earlier object of its name made.
func (p *pass) findProfile(ctx context.Context, object *profile) (*tm.Profile, error) {
	group := object.Spec.ResourceGroup
	if own, err := p.azure.GetProfile(ctx, tm.ProfileKey{ResourceGroup: group, Name: profileName(object)}); own != nil || err != nil {
		return own, err
	}
	all, err := p.azure.ListProfiles(ctx, group)
	for _, listed := range all {
		tag := listed.Tags.Get(tagProfile)
		lostItsTag := tag == "" && strings.EqualFold(listed.ID, object.Status.ResourceID)
		if strings.EqualFold(listed.RelativeName, relativeDNSName(object)) && (tag == p.key.String() || lostItsTag) {
			// A list may lag behind the writes of the last pass.
			return p.azure.GetProfile(ctx, listed.ProfileKey)
		}
	}
	return nil, err
}

// hadProfile reports whether the object made a profile, or has taken it over before.
func hadProfile(object *profile, found *tm.Profile) bool {
	return strings.EqualFold(found.Name, profileName(object)) || strings.EqualFold(found.ID, object.Status.ResourceID)
}

// hasCeded takes nil if Azure has no profile. It goes on holding after the new owner has deleted the profile, or made another.
func hasCeded(object *profile, found *tm.Profile) bool {
	cededBefore := object.Status.ResourceID != "" && object.Status.DNSName == ""
	if found == nil {
		return cededBefore
	}
	return !owns(object, found) && (cededBefore || hadProfile(object, found))
}

func owns(object *profile, found *tm.Profile) bool {
	owner := found.Tags.Get(tagOwner)
	return owner == string(object.UID) || owner == "" && hadProfile(object, found)
}

func (p *pass) deleteProfile(ctx context.Context, found *tm.Profile) profileOutcome {
	if err := p.azure.DeleteProfile(ctx, found.ProfileKey); err != nil {
		return profileOutcome{inAzure: found, fault: p.failed(err)}
	}
	log.FromContext(ctx).Info("Deleted a profile", "id", found.ID)
	return profileOutcome{}
}

// ensureProfile takes nil if Azure has no profile yet. A profile that cannot be updated still has its endpoints kept current.
func (p *pass) ensureProfile(ctx context.Context, object *profile, found *tm.Profile) (outcome profileOutcome) {
	if found != nil && owns(object, found) {
		outcome.inAzure = found
	}
	wanted, write := wantedProfile(object, found), p.azure.UpdateProfile
	if found == nil {
		write = p.azure.CreateProfile
	}
	err := protect(ctx, p.profiles, object, netv1beta1.FinalizerProfile)
	if err == nil && (found == nil || differs(found, wanted)) {
		found, err = write(ctx, wanted)
		if err == nil {
			log.FromContext(ctx).Info("Wrote a profile", "id", found.ID)
		}
	}
	switch {
	case errors.Is(err, tm.ErrDNSNameTaken):
		outcome.fault, outcome.nameTaken = p.failed(err), true
		outcome.fault.message = "another profile in Azure has the DNS name " + wanted.RelativeName +
			"; delete that one, or create this object again with another name or namespace"
	case err != nil:
		outcome.fault = p.failed(err)
	case differs(found, wanted):
		outcome.inAzure, outcome.fault = found, notKept("profile "+found.Name)
	default:
		outcome.inAzure = found
	}
	return outcome
}

func notKept(what string) *finding {
	return invalidf("Azure accepts the write of %s but does not keep it; look for an Azure Policy or another program that changes it", what)
}

// wantedProfile keeps what the spec has no say in: others' tags, and the statuses that pass a probe. found may be nil.
func wantedProfile(object *profile, found *tm.Profile) tm.Profile {
	wanted := tm.Profile{
		ProfileKey: tm.ProfileKey{ResourceGroup: object.Spec.ResourceGroup, Name: profileName(object)}, RelativeName: relativeDNSName(object),
		Settings: tm.Settings{Enabled: true, RoutingMethod: "Weighted", TTLSeconds: ttlSeconds, Monitor: monitorOf(object.Spec)},
	}
	if found != nil {
		wanted.ProfileKey, wanted.Tags, wanted.Monitor.StatusCodes = found.ProfileKey, found.Tags, found.Monitor.StatusCodes
		if isInherited := !strings.EqualFold(found.Name, profileName(object)); isInherited {
			wanted.Tags = wanted.Tags.With(tagOwner, string(object.UID))
		}
	}
	wanted.Tags = wanted.Tags.With(tagProfile, client.ObjectKeyFromObject(object).String())
	return wanted
}

// monitorOf repeats the schema's defaults, which apply only where there is a monitorConfig.
func monitorOf(spec netv1beta1.TrafficManagerProfileSpec) tm.Monitor {
	config := ptr.Deref(spec.MonitorConfig, netv1beta1.MonitorConfig{})
	protocol, interval := ptr.Deref(config.Protocol, netv1beta1.MonitorProtocolHTTP), ptr.Deref(config.IntervalInSeconds, 30)
	monitor := tm.Monitor{
		Protocol: string(protocol), Port: ptr.Deref(config.Port, 80), IntervalSeconds: interval,
		TimeoutSeconds:    ptr.Deref(config.TimeoutInSeconds, min(10, interval-1)),
		ToleratedFailures: ptr.Deref(config.ToleratedNumberOfFailures, 3),
	}
	if protocol == netv1beta1.MonitorProtocolTCP {
		return monitor // Azure refuses a path here, and the schema gives every object one.
	}
	monitor.Path = "/" + strings.TrimPrefix(strings.TrimSpace(ptr.Deref(config.Path, "")), "/")
	for _, header := range config.CustomHeaders {
		monitor.Headers = append(monitor.Headers, tm.Header(header))
	}
	return monitor
}

func differs(have *tm.Profile, wanted tm.Profile) bool {
	inOrder := func(settings tm.Settings) tm.Settings {
		byName := func(a, b tm.Header) int { return strings.Compare(a.Name, b.Name) }
		settings.Monitor.Headers = slices.SortedFunc(slices.Values(settings.Monitor.Headers), byName)
		return settings
	}
	lacksTag := func(name string) bool { return have.Tags.Get(name) != wanted.Tags[name] }
	return !equality.Semantic.DeepEqual(inOrder(have.Settings), inOrder(wanted.Settings)) ||
		slices.ContainsFunc(slices.Collect(maps.Keys(wanted.Tags)), lacksTag)
}
