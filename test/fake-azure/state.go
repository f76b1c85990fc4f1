package fakeazure

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"
)

// state is everything that survives a restart. Server.mu guards it.
type state struct {
	journal *journal
	// groups, records and profiles are keyed by ID.
	groups     *table[resourceGroup]
	records    *table[record]
	profiles   *table[*profile]
	operations *table[operation]
	principals *table[principal]
	// backends are keyed by network and address.
	backends *table[Backend]
	// forwards are keyed by loopback network and address.
	forwards *table[connection]
	// requests are keyed by their position.
	requests *table[Request]
	// setup has one row, under the key "".
	setup *table[setup]
}

// setup is what there is only one of.
type setup struct {
	Settings Settings
	// Address is where the server listens.
	Address string
	Keys    keys
	// PublicIPs counts the addresses handed out, so that none is used twice.
	PublicIPs uint32
}

func newState() *state {
	j := &journal{tables: map[string]journaled{}}
	return &state{
		journal:    j,
		groups:     newTable[resourceGroup](j, "groups"),
		records:    newTable[record](j, "resources"),
		profiles:   newTable[*profile](j, "profiles"),
		operations: newTable[operation](j, "operations"),
		principals: newTable[principal](j, "principals"),
		backends:   newTable[Backend](j, "backends"),
		forwards:   newTable[connection](j, "forwards"),
		requests:   newTable[Request](j, "requests"),
		setup:      newTable[setup](j, "setup"),
	}
}

func (st *state) settings() Settings { return st.setup.rows[""].Settings.withDefaults() }

func (st *state) changeSetup(change func(*setup)) {
	current := st.setup.rows[""]
	change(&current)
	st.setup.set("", current)
}

// record is a top-level resource with its provisioning.
type record struct {
	// Goal is what was last written, and what GET returns.
	Goal stored
	// Live is what last succeeded, and what carries traffic.
	Live  stored
	State string
	Etag  string
	// Operation is the ID of the operation in progress, if any.
	Operation string
}

// stored lets a resource of any kind, or none, pass through JSON.
type stored struct{ resource }

func (s stored) MarshalJSON() ([]byte, error) { return json.Marshal(s.resource) }

func (s *stored) UnmarshalJSON(data []byte) error {
	var h *header
	if err := json.Unmarshal(data, &h); err != nil || h == nil {
		return err
	}
	s.resource = newResource(h.kind())
	return json.Unmarshal(data, s.resource)
}

// goal returns the resource that id names or lies under as last written, or nil.
func goal[R resource](st *state, id string) R {
	r, _ := st.records.rows[key(topOf(id))].Goal.resource.(R)
	return r
}

// live returns the resource that id names or lies under as it carries traffic, or nil.
func live[R resource](st *state, id string) R {
	r, _ := st.records.rows[key(topOf(id))].Live.resource.(R)
	return r
}

// goals yields the resources of one kind as last written, in no order.
func goals[R resource](st *state) iter.Seq[R] {
	return func(yield func(R) bool) {
		for _, rec := range st.records.rows {
			if r, ok := rec.Goal.resource.(R); ok && !yield(r) {
				return
			}
		}
	}
}

// loadBalancers yields both versions of each load balancer: what one of them
// refers to is in use until the operation that lets go of it has succeeded.
func (st *state) loadBalancers() iter.Seq[*loadBalancer] {
	return func(yield func(*loadBalancer) bool) {
		for _, rec := range st.records.rows {
			lb, ok := rec.Goal.resource.(*loadBalancer)
			if ok && !yield(lb) {
				return
			}
			if serving, ok := rec.Live.resource.(*loadBalancer); ok && serving != lb && !yield(serving) {
				return
			}
		}
	}
}

// frontendUsing returns a frontend for which match is true, or nil.
func (st *state) frontendUsing(match func(*frontend) bool) *frontend {
	for lb := range st.loadBalancers() {
		for i := range lb.Properties.Frontends {
			if f := &lb.Properties.Frontends[i]; match(f) {
				return f
			}
		}
	}
	return nil
}

// count returns how many resources of h's kind lie in scope and, if given, in location.
func (st *state) count(h *header, scope, location string) int {
	n := 0
	for _, rec := range st.records.rows {
		if other := rec.Goal.meta(); other.Type == h.Type && within(other.ID, scope) && (location == "" || other.Location == location) {
			n++
		}
	}
	return n
}

func (st *state) sortedKeys() []string { return slices.Sorted(maps.Keys(st.records.rows)) }

// render returns a resource as GET shows it.
func (st *state) render(rec record) resource {
	r := clone(rec.Goal.resource)
	r.meta().Etag = rec.Etag
	r.status().setState(rec.State)
	for _, kind := range childKinds[r.meta().kind()] {
		r.children(kind).stamp(rec.Etag, rec.State)
	}
	r.present(st)
	return r
}

func sortReferences(refs []reference) {
	slices.SortFunc(refs, func(a, b reference) int { return strings.Compare(a.ID, b.ID) })
}
