package fakeazure

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	controlPrefix = "/_fake/"
	// byHandPrefix, followed by an ID, reaches a resource without ARM's front door.
	byHandPrefix = controlPrefix + "arm"
	// tunnelProtocol is what a dial request upgrades to.
	tunnelProtocol = "tcp"
)

// none is the input or output of a control route that has none.
type none struct{}

// roleChange replaces a principal's roles.
type roleChange struct {
	ClientID string
	Roles    []RoleAssignment
}

// control serves a route whose input and output are JSON, with the state locked.
func control[In, Out any](s *Server, handle func(In) (Out, error)) http.HandlerFunc {
	locked := func(in In) reply {
		s.mu.Lock()
		defer s.unlock()
		out, err := handle(in)
		if err != nil {
			return errorReply(err)
		}
		return jsonReply(http.StatusOK, out)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := decodeStrictly(r, &in); err != nil {
			errorReply(err).send(w)
			return
		}
		locked(in).send(w)
	}
}

func command[In any](s *Server, handle func(In) error) http.HandlerFunc {
	return control(s, func(in In) (none, error) { return none{}, handle(in) })
}

func decodeStrictly(r *http.Request, into any) error {
	if r.ContentLength == 0 {
		return nil
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	_, _ = io.Copy(io.Discard, r.Body) // A tunnel starts where the body ends.
	return err
}

func (s *Server) controlRoutes(mux *http.ServeMux) {
	st := s.state
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET ping":            command(s, func(none) error { return s.saveErr }),
		"GET resources":       s.serveResources,
		"GET dns":             s.serveLookup,
		"GET requests":        control(s, func(none) ([]Request, error) { return st.requestLog(false), nil }),
		"GET requests/detail": control(s, func(none) ([]Request, error) { return st.requestLog(true), nil }),
		"GET frontends":       control(s, func(none) ([]Frontend, error) { return s.frontends() }),
		"POST forward":        control(s, s.forward),
		"POST dial":           s.serveDial,
		"POST seed":           command(s, s.apply),
		"PUT settings":        command(s, s.configure),
		"POST faults":         command(s, s.inject),
		"DELETE faults":       command(s, func(none) error { s.faults = nil; return nil }),
		"POST backends":       command(s, st.register),
		"DELETE backends":     command(s, st.unregister),
		"POST principals":     command(s, st.addPrincipal),
		"PUT roles":           command(s, st.setRoles),
	} {
		mux.HandleFunc(strings.Replace(pattern, " ", " "+controlPrefix, 1), handler)
	}
	mux.HandleFunc(byHandPrefix+"/", s.serveByHand)
	mux.HandleFunc(controlPrefix, func(w http.ResponseWriter, r *http.Request) {
		errorReply(refuse(http.StatusNotFound, "NotFound", "There is no control route %s %s.", r.Method, r.URL.Path)).send(w)
	})
}

func (s *Server) serveResources(w http.ResponseWriter, r *http.Request) {
	s.probeProfiles(r.Context(), func(*profile) bool { return true })
	control(s, func(none) ([]identified, error) { return s.renderAll(), nil })(w, r)
}

// identified is a resource or a profile.
type identified interface{ meta() *header }

func (s *Server) renderAll() []identified {
	all := []identified{}
	for _, rec := range s.state.records.rows {
		all = append(all, s.state.render(rec))
	}
	for _, p := range s.renderProfiles() {
		all = append(all, p)
	}
	slices.SortFunc(all, func(a, b identified) int { return strings.Compare(key(a.meta().ID), key(b.meta().ID)) })
	return all
}

func (st *state) requestLog(detail bool) []Request {
	log := make([]Request, len(st.requests.rows))
	for i := range log {
		if log[i] = st.requests.rows[strconv.Itoa(i)]; !detail {
			log[i] = Request{Method: log[i].Method, Path: log[i].Path, Status: log[i].Status}
		}
	}
	return log
}

func (s *Server) configure(settings Settings) error {
	s.state.changeSetup(func(current *setup) { current.Settings = settings })
	s.throttle = newThrottler()
	return nil
}

func (st *state) addPrincipal(p principal) error {
	for id, other := range st.principals.rows {
		if p.ManagedID != "" && other.ManagedID == p.ManagedID {
			other.ManagedID = ""
			st.principals.set(id, other)
		}
	}
	st.principals.set(key(p.ClientID), p)
	return nil
}

func (st *state) setRoles(change roleChange) error {
	p, ok := st.principals.rows[key(change.ClientID)]
	if !ok {
		return fmt.Errorf("no principal has the client ID %q", change.ClientID)
	}
	var err error
	if p.Grants, err = parseRoles(change.Roles); err != nil {
		return err
	}
	st.principals.set(key(p.ClientID), p)
	return nil
}

func (s *Server) serveByHand(w http.ResponseWriter, r *http.Request) {
	c, err := readCall(w, r, strings.TrimPrefix(r.URL.Path, byHandPrefix))
	var answer reply
	if err == nil {
		s.probeBeforeReading(c)
		answer, err = func() (reply, error) {
			s.mu.Lock()
			defer s.unlock()
			return s.handleResource(c)
		}()
	}
	if err != nil {
		answer = errorReply(err)
	}
	answer.send(w)
}

// serveDial turns the request's connection into a TCP flow, or says why there is none.
func (s *Server) serveDial(w http.ResponseWriter, r *http.Request) {
	var c connection
	if err := firstError(decodeStrictly(r, &c), c.check(), requiredEnum("Network", &c.Network, tunnelProtocol)); err != nil {
		errorReply(err).send(w)
		return
	}
	f, err := s.connect(r.Context(), c)
	if err != nil {
		errorReply(refuse(http.StatusBadGateway, "ConnectionRefused", "%v", err)).send(w)
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		s.end(f)
		errorReply(fmt.Errorf("dialling needs HTTP/1.1: %w", err)).send(w)
		return
	}
	// If this fails, so does splice's first read.
	_, _ = io.WriteString(client, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+tunnelProtocol+"\r\n\r\n")
	s.splice(f, client, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), client))
}
