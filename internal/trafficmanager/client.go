// Package trafficmanager is what the hub, the members and the Azure client share about Azure Traffic Manager.
// It uses no SDK, and does no I/O.
package trafficmanager

import (
	"context"
	"errors"
	"net/netip"
	"strings"
)

// Client is the calls to Azure that the hub makes. Each waits for its answer. Every error is a *cloudcall.Failure.
// Deleting what does not exist is no error.
type Client interface {
	// Subscription holds the profiles.
	Subscription() string

	// GetProfile returns nil if there is no such profile.
	GetProfile(ctx context.Context, profile ProfileKey) (*Profile, error)
	ListProfiles(ctx context.Context, resourceGroup string) ([]Profile, error)
	// CreateProfile would delete the endpoints of a profile that exists. It may fail with ErrDNSNameTaken.
	CreateProfile(ctx context.Context, profile Profile) (*Profile, error)
	// UpdateProfile writes the settings and the tags, and leaves the endpoints alone.
	UpdateProfile(ctx context.Context, profile Profile) (*Profile, error)
	DeleteProfile(ctx context.Context, profile ProfileKey) error

	// PutEndpoint creates an endpoint, or replaces all of it.
	PutEndpoint(ctx context.Context, profile ProfileKey, endpoint Endpoint) (Endpoint, error)
	// UpdateEndpoint writes the weight and whether it is enabled, and keeps the rest.
	UpdateEndpoint(ctx context.Context, profile ProfileKey, endpoint Endpoint) (Endpoint, error)
	DeleteEndpoint(ctx context.Context, profile ProfileKey, name string) error

	// GetPublicIP returns nil if there is no such IP.
	GetPublicIP(ctx context.Context, id PublicIPID) (*PublicIP, error)
}

// ErrDNSNameTaken means that another profile, anywhere in Azure, has the DNS name.
var ErrDNSNameTaken = errors.New("another profile in Azure has the DNS name")

// ProfileKey names a profile in the client's subscription.
type ProfileKey struct{ ResourceGroup, Name string }

// Profile is a profile in Azure.
type Profile struct {
	ProfileKey
	Settings
	// RelativeName is the first part of the DNS name. It cannot change.
	RelativeName string
	Tags         Tags

	// Azure sets the rest.
	ID, DNSName string
	Endpoints   []Endpoint
}

// Settings are what can change in a profile.
type Settings struct {
	Enabled       bool
	RoutingMethod string
	TTLSeconds    int64
	Monitor       Monitor
}

// Monitor is a profile's health probe. Its JSON is ARM's.
type Monitor struct {
	Protocol          string        `json:"protocol"`
	Port              int64         `json:"port"`
	Path              string        `json:"path"`
	IntervalSeconds   int64         `json:"intervalInSeconds"`
	TimeoutSeconds    int64         `json:"timeoutInSeconds"`
	ToleratedFailures int64         `json:"toleratedNumberOfFailures"`
	Headers           []Header      `json:"customHeaders"`
	StatusCodes       []StatusRange `json:"expectedStatusCodeRanges,omitempty"`
}

// Header is sent with each probe.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// StatusRange is HTTP statuses that pass a probe.
type StatusRange struct {
	Min int32 `json:"min"`
	Max int32 `json:"max"`
}

// Endpoint is one of a profile's answers.
type Endpoint struct {
	Name string
	// PublicIP is the target's resource ID. It is empty if the target lies outside Azure.
	PublicIP string
	Weight   int64
	Enabled  bool

	// Azure sets the rest.
	ID, Target, MonitorStatus string
}

// The values of an Endpoint's MonitorStatus that say something about its target.
const (
	MonitorOnline   = "Online"
	MonitorChecking = "CheckingEndpoint"
	MonitorDegraded = "Degraded"
	MonitorStopped  = "Stopped"
)

// FailsProbes reports whether a MonitorStatus keeps an endpoint out of the answers, as long as another passes.
func FailsProbes(monitorStatus string) bool {
	return monitorStatus == MonitorDegraded || monitorStatus == MonitorStopped
}

// PublicIP is a public IP in Azure.
type PublicIP struct {
	Address     netip.Addr
	HasDNSLabel bool
	Tags        Tags
}

// Tags are a resource's. Azure ignores the case of their names.
type Tags map[string]string

// Get returns "" for a tag that is absent.
func (t Tags) Get(name string) string {
	for key, value := range t {
		if strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// With returns a copy in which a tag has a value.
func (t Tags) With(name, value string) Tags {
	changed := Tags{}
	for key, other := range t {
		if strings.EqualFold(key, name) {
			name = key
		}
		changed[key] = other
	}
	changed[name] = value
	return changed
}
