package trafficmanager

import (
	"context"
	"encoding/json"
	"net/netip"
	"regexp"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
)

// The annotations by which a Service tells Azure's cloud provider about its public IP.
const (
	AnnotationResourceGroup = "service.beta.kubernetes.io/azure-load-balancer-resource-group"
	AnnotationDNSLabel      = "service.beta.kubernetes.io/azure-dns-label-name"
)

// PublicIPID is a public IP's resource ID.
type PublicIPID struct{ Subscription, ResourceGroup, Name string }

// A member's text goes into the path of a request, so each part must be a plain name.
const (
	subscriptionPattern = `([\w-]{1,64})`
	groupPattern        = `([\pL\pN_.()-]{0,89}[\pL\pN_()-])`
	groupIDPattern      = `/subscriptions/` + subscriptionPattern + `/resourceGroups/` + groupPattern
)

var (
	groupName  = regexp.MustCompile(`^` + groupPattern + `$`)
	groupID    = regexp.MustCompile(`(?i)^` + groupIDPattern + `/?$`)
	publicIPID = regexp.MustCompile(`(?i)^` + groupIDPattern + `/providers/Microsoft\.Network/publicIPAddresses/(\w[\w.-]{0,79})$`)
)

// IsGroupName reports whether a resource group can have the name.
func IsGroupName(name string) bool { return groupName.MatchString(name) }

// ParseGroup reads the ID of a resource group, or the name of one in the home subscription.
func ParseGroup(text, home string) (subscription, group string, ok bool) {
	if match := groupID.FindStringSubmatch(text); match != nil {
		return match[1], match[2], true
	}
	return home, text, IsGroupName(text)
}

// ParsePublicIPID reports false for anything but the ID of a public IP.
func ParsePublicIPID(text string) (PublicIPID, bool) {
	match := publicIPID.FindStringSubmatch(text)
	if match == nil {
		return PublicIPID{}, false
	}
	return PublicIPID{match[1], match[2], match[3]}, true
}

// GroupID returns the ID of the IP's resource group.
func (id PublicIPID) GroupID() string {
	return "/subscriptions/" + id.Subscription + "/resourceGroups/" + id.ResourceGroup
}

func (id PublicIPID) String() string {
	return id.GroupID() + "/providers/Microsoft.Network/publicIPAddresses/" + id.Name
}

// PublicIPFinder is a load balancer driver that can search for a member's public IPs.
type PublicIPFinder interface {
	// FindPublicIP searches a resource group or, given none, those of the cluster and its nodes.
	// Every error is a *cloudcall.Failure.
	FindPublicIP(ctx context.Context, resourceGroup string, address netip.Addr) (PublicIPID, error)
}

// Report is what mcs says of an export's frontend, in the annotation [netv1alpha1.AnnotationPublicIP] of its record.
// It is not in the spec, which member-net replaces, nor in the status, which the hub replaces.
type Report struct {
	// Frontend is what the report is about.
	Frontend netv1alpha1.Frontend `json:"frontend"`
	// Either the public IP's ID is set, or Problem says why it is not known.
	ID      string `json:"id,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// ReportOf returns the report on a record's current frontend, which is empty if there is none that can be read.
func ReportOf(record *netv1alpha1.InternalServiceExport) Report {
	var report Report
	if json.Unmarshal([]byte(record.Annotations[netv1alpha1.AnnotationPublicIP]), &report) != nil || report.Frontend != record.Spec.Frontend {
		return Report{}
	}
	return report
}

// Encode returns the annotation's value.
func (r Report) Encode() string {
	encoded, _ := json.Marshal(r) // Strings always encode.
	return string(encoded)
}

// FrontendRequested reports whether the hub asks for the frontend of a record, which may be nil.
func FrontendRequested(record *netv1alpha1.InternalServiceExport) bool {
	return record != nil && record.Annotations[netv1alpha1.AnnotationFrontendRequested] != ""
}

// PublicAddress returns the address of a record's frontend, if that may be a public IP's.
func PublicAddress(record *netv1alpha1.InternalServiceExport) (netip.Addr, bool) {
	address, err := netip.ParseAddr(record.Spec.Frontend.Address)
	return address, err == nil && !address.IsPrivate() && !record.Spec.Exposure.Internal
}
