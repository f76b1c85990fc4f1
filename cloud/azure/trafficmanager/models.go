package trafficmanager

import (
	"net/netip"
	"strings"

	tm "github.com/fleetnet/fleetnet/internal/trafficmanager"
)

// The types of this file are ARM's JSON, as far as fleetnet reads or writes it.

type profile struct {
	ID         string  `json:"id,omitempty"`
	Name       string  `json:"name,omitempty"`
	Location   string  `json:"location,omitempty"`
	Tags       tm.Tags `json:"tags"`
	Properties struct {
		Status        string `json:"profileStatus"`
		RoutingMethod string `json:"trafficRoutingMethod"`
		DNS           struct {
			RelativeName string `json:"relativeName"`
			FQDN         string `json:"fqdn,omitempty"`
			TTL          int64  `json:"ttl"`
		} `json:"dnsConfig"`
		Monitor   tm.Monitor `json:"monitorConfig"`
		Endpoints []endpoint `json:"endpoints,omitempty"`
	} `json:"properties"`
}

type endpoint struct {
	ID         string `json:"id,omitempty"`
	Name       string `json:"name,omitempty"`
	Type       string `json:"type"`
	Properties struct {
		Status        string `json:"endpointStatus"`
		MonitorStatus string `json:"endpointMonitorStatus,omitempty"`
		TargetID      string `json:"targetResourceId,omitempty"`
		Target        string `json:"target,omitempty"`
		Weight        int64  `json:"weight"`
	} `json:"properties"`
}

type publicIP struct {
	Tags       tm.Tags `json:"tags"`
	Properties struct {
		Address string `json:"ipAddress"`
		DNS     struct {
			Label string `json:"domainNameLabel"`
		} `json:"dnsSettings"`
	} `json:"properties"`
}

const statusEnabled, statusDisabled = "Enabled", "Disabled"

func renderStatus(enabled bool) string {
	if enabled {
		return statusEnabled
	}
	return statusDisabled
}

func renderProfile(from tm.Profile) *profile {
	p := &profile{Tags: from.Tags}
	p.Properties.Status, p.Properties.RoutingMethod = renderStatus(from.Enabled), from.RoutingMethod
	p.Properties.DNS.RelativeName, p.Properties.DNS.TTL = from.RelativeName, from.TTLSeconds
	p.Properties.Monitor = from.Monitor
	// An empty list removes the headers, where null might leave them.
	p.Properties.Monitor.Headers = append([]tm.Header{}, from.Monitor.Headers...)
	return p
}

func (p *profile) read(group string) *tm.Profile {
	if p == nil {
		return nil
	}
	from := p.Properties
	read := &tm.Profile{
		ProfileKey: tm.ProfileKey{ResourceGroup: group, Name: p.Name},
		Settings: tm.Settings{
			Enabled: strings.EqualFold(from.Status, statusEnabled), RoutingMethod: from.RoutingMethod,
			TTLSeconds: from.DNS.TTL, Monitor: from.Monitor,
		},
		RelativeName: from.DNS.RelativeName, Tags: p.Tags, ID: p.ID, DNSName: from.DNS.FQDN,
	}
	for _, e := range from.Endpoints {
		read.Endpoints = append(read.Endpoints, e.read())
	}
	return read
}

func renderEndpoint(from tm.Endpoint) *endpoint {
	e := &endpoint{Type: "Microsoft.Network/trafficManagerProfiles/azureEndpoints"}
	e.Properties.Status, e.Properties.TargetID, e.Properties.Weight = renderStatus(from.Enabled), from.PublicIP, from.Weight
	return e
}

func (e *endpoint) read() tm.Endpoint {
	from := e.Properties
	return tm.Endpoint{
		Name: strings.ToLower(e.Name), PublicIP: from.TargetID, Weight: from.Weight, Enabled: strings.EqualFold(from.Status, statusEnabled),
		ID: e.ID, Target: from.Target, MonitorStatus: from.MonitorStatus,
	}
}

func (ip *publicIP) read() *tm.PublicIP {
	if ip == nil {
		return nil
	}
	address, _ := netip.ParseAddr(ip.Properties.Address) // One that is still being made has none.
	return &tm.PublicIP{Address: address, HasDNSLabel: ip.Properties.DNS.Label != "", Tags: ip.Tags}
}
