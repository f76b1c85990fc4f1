package fakeazure

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
)

var profilePattern = regexp.MustCompile(`(?i)^/subscriptions/([^/]+)/resourceGroups/([^/]+)` +
	`/providers/Microsoft\.Network/trafficManagerProfiles(?:/([^/]+)(?:/(azureEndpoints|externalEndpoints)/([^/]+))?)?/?$`)

// parseProfilePath reports false for a path that is not Traffic Manager's.
func parseProfilePath(text string) (path, bool) {
	match := profilePattern.FindStringSubmatch(text)
	if match == nil {
		return path{}, false
	}
	p := path{match[1], match[2], kindProfile, match[3], match[4], match[5]}
	oneOf(&p.childKind, childAzureEndpoints, childExternalEndpoints)
	return p, true
}

func (s *Server) handleProfile(c *call) (reply, error) {
	t := c.target
	if err := firstError(c.caller.authorize(t.action(c.Method), c.id), s.state.checkScope(c)); err != nil {
		return reply{}, err
	}
	old := s.state.profiles.rows[key(t.topID())]
	switch {
	case t.name == "" && c.Method == http.MethodGet:
		var inGroup []any
		for _, p := range s.renderProfiles() {
			if within(p.ID, GroupID(t.subscription, t.group)) {
				inGroup = append(inGroup, p)
			}
		}
		return s.state.pageOf(c, orEmpty(inGroup)), nil
	case t.name == "":
	case t.childKind == "" && c.Method == http.MethodPut:
		return s.putProfile(c, old)
	case t.childKind == "" && c.Method == http.MethodDelete && old == nil:
		return jsonReply(http.StatusNoContent, nil), nil
	case old == nil:
		return reply{}, notFound(t)
	case t.childKind != "":
		return s.handleEndpoint(c, deepCopy(old))
	case c.Method == http.MethodGet:
		return jsonReply(http.StatusOK, s.renderProfile(old)), nil
	case c.Method == http.MethodPatch:
		return s.patchProfile(c, old)
	case c.Method == http.MethodDelete:
		s.state.profiles.delete(key(old.ID))
		return jsonReply(http.StatusOK, nil), nil
	}
	return reply{}, methodNotAllowed(c)
}

// putProfile replaces the endpoints too, so a request without any deletes them all.
func (s *Server) putProfile(c *call, old *profile) (reply, error) {
	t, next, status := c.target, &profile{}, http.StatusCreated
	if err := decodeBody(c.body, next); err != nil {
		return reply{}, err
	}
	next.Name, next.Type, next.Etag = t.name, typeProfile, ""
	if old != nil {
		next.Name, status = old.Name, http.StatusOK
	}
	next.ID = s.state.groups.rows[key(GroupID(t.subscription, t.group))].ID + "/providers/" + typeProfile + "/" + next.Name
	if err := s.state.admitProfile(next, old); err != nil {
		return reply{}, err
	}
	endpoints := next.Properties.Endpoints
	next.Properties.Endpoints = nil
	for _, e := range endpoints {
		if err := s.state.putEndpoint(c, next, e); err != nil {
			return reply{}, err
		}
	}
	s.state.profiles.set(key(next.ID), next)
	return jsonReply(status, s.renderProfile(next)), nil
}

// patchProfile changes the fields that the request has. Tags, if it has them, are replaced as a whole.
func (s *Server) patchProfile(c *call, old *profile) (reply, error) {
	var given struct {
		Tags       map[string]string
		Properties struct{ Endpoints json.RawMessage }
	}
	next := deepCopy(old)
	if err := firstError(decodeBody(c.body, &given), decodeBody(c.body, next)); err != nil {
		return reply{}, err
	}
	if given.Properties.Endpoints != nil {
		return reply{}, badRequest("The endpoints of a profile cannot be changed by a PATCH of the profile.")
	}
	tags := old.Tags
	if given.Tags != nil {
		tags = given.Tags
	}
	next.header = old.header
	next.Tags = tags
	if err := s.state.admitProfile(next, old); err != nil {
		return reply{}, err
	}
	s.state.profiles.set(key(next.ID), next)
	return jsonReply(http.StatusOK, s.renderProfile(next)), nil
}

// handleEndpoint takes a copy of the profile.
func (s *Server) handleEndpoint(c *call, p *profile) (reply, error) {
	t, status := c.target, http.StatusOK
	at := p.indexOf(t.child)
	exists := at >= 0 && p.Properties.Endpoints[at].kind() == t.childKind
	switch {
	case !exists && c.Method == http.MethodDelete:
		return jsonReply(http.StatusNoContent, nil), nil
	case !exists && c.Method != http.MethodPut:
		return reply{}, refuse(http.StatusNotFound, "NotFound", "Endpoint '%s' was not found in profile '%s'.", t.child, p.Name)
	case !exists && at >= 0:
		return reply{}, badRequest("Profile '%s' has an endpoint '%s' of another type.", p.Name, t.child)
	case !exists:
		status = http.StatusCreated
	}

	switch c.Method {
	case http.MethodGet:
	case http.MethodDelete:
		p.Properties.Endpoints = slices.Delete(p.Properties.Endpoints, at, at+1)
		s.state.profiles.set(key(p.ID), p)
		return jsonReply(http.StatusOK, nil), nil
	case http.MethodPut, http.MethodPatch:
		var e endpoint
		if c.Method == http.MethodPatch {
			e = p.Properties.Endpoints[at]
		}
		if err := decodeBody(c.body, &e); err != nil {
			return reply{}, err
		}
		e.Name, e.Type = t.child, typeProfile+"/"+t.childKind
		if err := s.state.putEndpoint(c, p, e); err != nil {
			return reply{}, err
		}
		s.state.profiles.set(key(p.ID), p)
	default:
		return reply{}, methodNotAllowed(c)
	}
	return jsonReply(status, s.renderProfile(p).Properties.Endpoints[p.indexOf(t.child)]), nil
}

// renderProfile returns a profile as GET shows it.
func (s *Server) renderProfile(stored *profile) *profile {
	p := deepCopy(stored)
	p.Properties.Endpoints = orEmpty(p.Properties.Endpoints)
	for i := range p.Properties.Endpoints {
		e := &p.Properties.Endpoints[i]
		switch {
		case p.Properties.Status == statusDisabled:
			e.Properties.MonitorStatus = monitorInactive
		case e.Properties.Status == statusDisabled:
			e.Properties.MonitorStatus = statusDisabled
		default:
			e.Properties.MonitorStatus = cmp.Or(s.monitoring.outcomes[key(e.ID)].status, monitorChecking)
		}
	}
	return p
}

func (s *Server) renderProfiles() (all []*profile) {
	for _, id := range slices.Sorted(maps.Keys(s.state.profiles.rows)) {
		all = append(all, s.renderProfile(s.state.profiles.rows[id]))
	}
	return all
}
