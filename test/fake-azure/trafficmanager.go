package fakeazure

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const (
	kindProfile = "trafficManagerProfiles"
	typeProfile = provider + "/" + kindProfile

	childAzureEndpoints    = "azureEndpoints"
	childExternalEndpoints = "externalEndpoints"

	statusEnabled  = "Enabled"
	statusDisabled = "Disabled"

	profileZone = ".trafficmanager.net"
	// maxProfiles is for a subscription, and maxEndpoints for a profile.
	maxProfiles, maxEndpoints = 200, 200
)

// profile is a Traffic Manager profile. Unlike a resource it has no etag, and a write to it is complete at once.
// A stored one is never changed in place.
type profile struct {
	header
	Properties struct {
		Status  string `json:"profileStatus"`
		Routing string `json:"trafficRoutingMethod"`
		DNS     struct {
			RelativeName string `json:"relativeName"`
			FQDN         string `json:"fqdn"`
			TTL          int    `json:"ttl"`
		} `json:"dnsConfig"`
		Monitor     monitor    `json:"monitorConfig"`
		Endpoints   []endpoint `json:"endpoints"`
		TrafficView string     `json:"trafficViewEnrollmentStatus"`
	} `json:"properties"`
}

type monitor struct {
	Protocol          string        `json:"protocol"`
	Port              int           `json:"port"`
	Path              *string       `json:"path"`
	Interval          *int          `json:"intervalInSeconds"`
	Timeout           *int          `json:"timeoutInSeconds"`
	ToleratedFailures *int          `json:"toleratedNumberOfFailures"`
	Headers           []probeHeader `json:"customHeaders,omitempty"`
	StatusCodes       []statusRange `json:"expectedStatusCodeRanges,omitempty"`
}

type probeHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type statusRange struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

type endpoint struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Type       string `json:"type"`
	Properties struct {
		Status        string        `json:"endpointStatus"`
		MonitorStatus string        `json:"endpointMonitorStatus"`
		TargetID      string        `json:"targetResourceId,omitempty"`
		Target        string        `json:"target"`
		Location      string        `json:"endpointLocation,omitempty"`
		Weight        *int          `json:"weight"`
		Priority      *int          `json:"priority"`
		Headers       []probeHeader `json:"customHeaders,omitempty"`
	} `json:"properties"`
}

func (e *endpoint) kind() string { return strings.TrimPrefix(e.Type, typeProfile+"/") }

// deepCopy is for this package's own types, which always encode and decode.
func deepCopy[T any](value *T) *T {
	duplicate := new(T)
	if err := decodeBody(mustMarshal(value), duplicate); err != nil {
		panic(err)
	}
	return duplicate
}

func (p *profile) indexOf(name string) int {
	return slices.IndexFunc(p.Properties.Endpoints, func(e endpoint) bool { return same(e.Name, name) })
}

var (
	profileNamePattern  = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,61}[A-Za-z0-9])?$`)
	endpointNamePattern = regexp.MustCompile(`^[^<>*%$:\\?+/]{1,260}$`)
)

func badRequest(format string, args ...any) error { return invalid("BadRequest", format, args...) }

// admitProfile checks all but the endpoints, and fills in the defaults. Old is nil for a new profile.
func (st *state) admitProfile(p, old *profile) error {
	properties, dns := &p.Properties, &p.Properties.DNS
	if err := firstError(
		checkTags(p.Tags),
		enum("profileStatus", &properties.Status, statusEnabled, statusDisabled),
		enum("trafficViewEnrollmentStatus", &properties.TrafficView, statusDisabled, statusEnabled),
		requiredEnum("trafficRoutingMethod", &properties.Routing, "Weighted", "Priority", "Performance", "Geographic", "MultiValue", "Subnet"),
		properties.Monitor.admit(),
	); err != nil {
		return err
	}
	switch {
	case !profileNamePattern.MatchString(p.Name):
		return badRequest("Profile name %q is invalid. It can have up to 63 letters, digits, '-' and '.'.", p.Name)
	case !same(p.Location, "global"):
		return invalid("LocationNotAvailableForResourceType", "The location of a profile must be global, not %q.", p.Location)
	case !profileNamePattern.MatchString(dns.RelativeName):
		return badRequest("The relative DNS name %q is invalid. It can have up to 63 letters, digits, '-' and '.'.", dns.RelativeName)
	case old != nil && !same(old.Properties.DNS.RelativeName, dns.RelativeName):
		return badRequest("The relative DNS name of a profile cannot change.")
	case dns.TTL < 0:
		return badRequest("The TTL cannot be negative.")
	}
	p.Location, dns.FQDN = "global", key(dns.RelativeName)+profileZone
	if old != nil {
		return nil
	}
	return st.checkRoomFor(p)
}

func (st *state) checkRoomFor(p *profile) error {
	inSubscription := 0
	for _, other := range st.profiles.rows {
		if other.Properties.DNS.FQDN == p.Properties.DNS.FQDN {
			return refuse(http.StatusConflict, "Conflict",
				"Domain name %s already exists. Please choose a different DNS prefix.", p.Properties.DNS.FQDN)
		}
		if within(other.ID, subscriptionOf(p.ID)) {
			inSubscription++
		}
	}
	if inSubscription >= maxProfiles {
		return limitReached("BadRequest", p.ID, "profiles in a subscription", maxProfiles)
	}
	return nil
}

func (m *monitor) admit() error {
	if err := requiredEnum("monitorConfig.protocol", &m.Protocol, "HTTP", "HTTPS", "TCP"); err != nil {
		return err
	}
	orDefault(&m.Interval, 30)
	longestTimeout := min(10, *m.Interval-1)
	orDefault(&m.Timeout, longestTimeout)
	orDefault(&m.ToleratedFailures, 3)
	if m.Path != nil && *m.Path == "" {
		m.Path = nil
	}
	switch {
	case m.Protocol == "TCP" && m.Path != nil:
		return badRequest("A TCP monitor cannot have a path.")
	case m.Protocol != "TCP" && (m.Path == nil || !strings.HasPrefix(*m.Path, "/")):
		return badRequest("An %s monitor needs a path that begins with '/'.", m.Protocol)
	case m.Port < 1 || m.Port > 65535:
		return badRequest("The monitor port must be between 1 and 65535.")
	case *m.Interval != 10 && *m.Interval != 30:
		return badRequest("The monitor interval must be 10 or 30 seconds.")
	case *m.Timeout < 5 || *m.Timeout > longestTimeout:
		return badRequest("The monitor timeout must be between 5 and %d seconds.", longestTimeout)
	case *m.ToleratedFailures < 0 || *m.ToleratedFailures > 9:
		return badRequest("The tolerated number of failures must be between 0 and 9.")
	case len(m.Headers) > 8 || slices.ContainsFunc(m.Headers, func(h probeHeader) bool { return h.Name == "" || h.Value == "" }):
		return badRequest("A monitor can have up to 8 custom headers, each with a name and a value.")
	}
	return nil
}

// putEndpoint checks an endpoint, fills in its defaults, and adds it to a copy of a profile or replaces the one of its name.
func (st *state) putEndpoint(c *call, p *profile, e endpoint) error {
	kind, properties := e.kind(), &e.Properties
	orDefault(&properties.Weight, 1)
	if err := firstError(
		requiredEnum("the endpoint's type", &kind, childAzureEndpoints, childExternalEndpoints),
		enum("endpointStatus", &properties.Status, statusEnabled, statusDisabled),
	); err != nil {
		return err
	}
	at := p.indexOf(e.Name)
	others := slices.DeleteFunc(slices.Clone(p.Properties.Endpoints), func(other endpoint) bool { return same(other.Name, e.Name) })
	if at >= 0 {
		e.Name = p.Properties.Endpoints[at].Name
		properties.Priority = cmp.Or(properties.Priority, p.Properties.Endpoints[at].Properties.Priority)
	}
	e.ID, e.Type, properties.MonitorStatus = p.ID+"/"+kind+"/"+e.Name, typeProfile+"/"+kind, ""
	if kind == childAzureEndpoints {
		if err := st.resolveTarget(c, &e); err != nil {
			return err
		}
	}
	hasPriority := func(priority int) bool {
		return slices.ContainsFunc(others, func(other endpoint) bool { return *other.Properties.Priority == priority })
	}
	for priority := 1; properties.Priority == nil; priority++ {
		if !hasPriority(priority) {
			properties.Priority = &priority
		}
	}

	switch {
	case !endpointNamePattern.MatchString(e.Name):
		return badRequest(`Endpoint name %q is invalid. It can have up to 260 characters, and none of < > * %% $ : \ ? + /.`, e.Name)
	case properties.Target == "":
		return badRequest("Endpoint %s has no target.", e.Name)
	case *properties.Weight < 1 || *properties.Weight > 1000:
		return badRequest("The weight of endpoint %s must be between 1 and 1000.", e.Name)
	case *properties.Priority < 1 || *properties.Priority > 1000 || hasPriority(*properties.Priority):
		return badRequest("The priority of endpoint %s must be between 1 and 1000, and unique in the profile.", e.Name)
	case slices.ContainsFunc(others, func(other endpoint) bool { return same(other.Properties.Target, properties.Target) }):
		return badRequest("Two endpoints of a profile cannot have the same target, %s.", properties.Target)
	case len(others) >= maxEndpoints:
		return limitReached("BadRequest", p.ID, "endpoints", maxEndpoints)
	case at >= 0:
		p.Properties.Endpoints[at] = e
	default:
		p.Properties.Endpoints = append(p.Properties.Endpoints, e)
	}
	return nil
}

// resolveTarget takes an Azure endpoint's target and location from its public IP.
func (st *state) resolveTarget(c *call, e *endpoint) error {
	id := e.Properties.TargetID
	needs := link{provider + "/" + kindPublicIP + "/read", id}
	if err := c.caller.authorizeLinks(e.Type+"/write", e.ID, []link{needs}); err != nil {
		return err
	}
	switch ip := goal[*publicIP](st, id); {
	case ip == nil || !same(ip.ID, id):
		return badRequest("The 'resourceTargetId' property of endpoint '%s' is invalid or missing.", e.Name)
	case ip.Properties.DNS == nil:
		return badRequest("The public IP %s has no DNS name, so it cannot be the target of endpoint '%s'.", id, e.Name)
	default:
		e.Properties.Target, e.Properties.Location = ip.Properties.DNS.FQDN, ip.Location
		return nil
	}
}
