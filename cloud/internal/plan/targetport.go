package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/cloud"
)

// A rule has one target port for its whole pool, and Azure takes a rule and a
// pool's members in separate writes. So the pods of a new target port go into a
// spare pool, and one write then moves the rule to that pool and port together.

// move is what becomes of a rule's target port.
type move struct {
	// to is the target port of the spare pool, or zero if there is to be none.
	from, to int32
	// due says that the rule moves as soon as the spare pool is ready.
	due bool
}

// successor is the rule that would lead to a spare pool.
type successor struct {
	Rule
	due bool
}

// retargeted returns the rule with another target port. A probe of the old one follows.
func (r Rule) retargeted(backend int32) Rule {
	if r.ProbePort == r.BackendPort {
		r.ProbePort = backend
	}
	r.BackendPort = backend
	return r
}

// backendPort picks the one target port that a rule can have. The current one
// stays while a pod in the best state uses it; otherwise the most common wins.
func backendPort(port cloud.Port, pods []pod, current int32) int32 {
	best, votes := cloud.Unready, map[int32]int{}
	for _, p := range pods {
		target, ok := p.Ports[port.Name]
		if !ok || p.State < best {
			continue
		}
		if p.State > best {
			best = p.State
			clear(votes)
		}
		votes[target]++
	}
	if votes[current] > 0 || len(votes) == 0 {
		return cmp.Or(current, port.Number)
	}
	return slices.MinFunc(slices.Collect(maps.Keys(votes)), func(x, y int32) int {
		return cmp.Or(cmp.Compare(votes[y], votes[x]), cmp.Compare(x, y))
	})
}

func (b *builder) chooseTarget(s *site, key Port, port cloud.Port, pods []pod) move {
	current := s.have.Rules[key].BackendPort
	best := backendPort(port, pods, current)
	idle := len(s.have.Pools[key].Pods) == 0 && !s.have.Spares[key].serves()
	switch {
	case s.vnet.unreadable():
		return move{from: current}
	case !s.frozen && (current == 0 || idle && !b.Failing):
		return move{from: best}
	case best != current:
		return move{from: current, to: best, due: true}
	}

	ready := slices.DeleteFunc(slices.Clone(pods), func(p pod) bool { return p.State != cloud.Ready })
	others := slices.DeleteFunc(slices.Clone(ready), func(p pod) bool { return cmp.Or(p.Ports[port.Name], current) == current })
	if len(others) == 0 {
		return move{from: current}
	}
	next := backendPort(port, others, 0)
	return move{from: current, to: next, due: pastHalfway(listeners(port, next, ready), listeners(port, current, ready))}
}

// pastHalfway reports whether a rollout has replaced most pods. A cluster that has no new
// pod is not rolling out, and must not lose its traffic to another's mistake.
func pastHalfway(newPods, oldPods []pod) bool {
	rolling := sets.New[string]()
	for _, p := range newPods {
		rolling.Insert(p.Cluster)
	}
	return len(newPods) > len(oldPods) && !slices.ContainsFunc(oldPods, func(p pod) bool { return !rolling.Has(p.Cluster) })
}

// noteTargets reports the pods that get no traffic because of their target port.
func (b *builder) noteTargets(s *site, port cloud.Port, m move, pods []pod) {
	if m.due {
		b.notef(v1alpha1.ReasonTargetPortChanging, "%s is moving from target port %d to %d in %s; "+
			"the old pods must serve until it has, and their open connections may be cut then", describe(port), m.from, m.to, s.vnet.Name)
	}
	poolHasNodes := leadsToNodes(port, m.from, pods)
	for _, p := range pods {
		if target, ok := p.Ports[port.Name]; ok && target != m.from && (!m.due || target != m.to) {
			b.leaveOut(p.Endpoint, " of "+describe(port), targetPortConflict(s, p, poolHasNodes, target, m.from))
		}
	}
}

// addSpare adds the pool and the rule for the pods of the next target port.
func (b *builder) addSpare(lb *LoadBalancer, key Port, port cloud.Port, m move, pods []pod) {
	have := b.Have.LoadBalancers[lb.Name]
	rule := lb.Rules[key].retargeted(m.to)
	if !lb.frozen {
		rule = b.keepOthersSettings(b.rule(port, m.to, pods), have, key)
	}
	rule.Alternate = !lb.Rules[key].Alternate
	members := b.limitPool(port, listeners(port, m.to, pods), have.Spares[key])
	if port.Protocol == corev1.ProtocolUDP && b.probed(port) && (!lb.frozen || rule.ProbePort != 0) {
		rule.ProbePort, rule.Probe = lb.borrowNextProbe(key.Family, members)
	}
	lb.Spares[key], lb.successors[key] = fill(members, rule.ProbePort != 0), successor{rule, m.due}

	// Emptying the old pool would only put the move off by a write.
	if m.due && lb.Spares[key].serves() && !lb.Pools[key].serves() && !b.Failing {
		lb.Pools[key] = have.Pools[key]
	}
}

// borrowNextProbe prefers the probe of a TCP port that moves with the same pods.
func (lb LoadBalancer) borrowNextProbe(family corev1.IPFamily, members []pod) (int32, cloud.Probe) {
	rules := map[Port]Rule{}
	for port, next := range lb.successors {
		rules[port] = next.Rule
	}
	if port, probe := borrowProbe(rules, lb.Spares, family, members); port != 0 {
		return port, probe
	}
	return borrowProbe(lb.Rules, lb.Pools, family, members)
}

// advanceMoves returns the rules that can move now, and the writes that the other spare pools need.
func (d *diff) advanceMoves(want, have LoadBalancer) (moved map[Port]Rule, writes []Step) {
	moved = map[Port]Rule{}
	for _, port := range SortedPorts(want.successors) {
		next, pool := want.successors[port], want.Spares[port]
		current, exists := have.Spares[port]
		if next.due && exists && d.canTakeOver(current, pool) {
			moved[port] = next.Rule
			continue
		}
		// A spare pool gets no traffic, so it need not wait for security rules that are on their way.
		if d.failing {
			pool.Pods = maps.Clone(pool.Pods)
			maps.DeleteFunc(pool.Pods, func(address netip.Addr, _ bool) bool { return d.unadmitted.Has(address) })
		}
		if !exists || !pool.equal(current) {
			writes = append(writes, PutPool{LoadBalancer: have, Port: port, Pool: pool, Spare: true})
		}
	}
	return moved, writes
}

func (lb LoadBalancer) withRules(rules map[Port]Rule) LoadBalancer {
	lb.Rules = maps.Clone(lb.Rules)
	maps.Copy(lb.Rules, rules)
	return lb
}

// canTakeOver does not ask for every pod: during a rollout, some is always on its way.
func (d *diff) canTakeOver(spare, want Pool) bool {
	for address, up := range spare.Pods {
		if wantUp, wanted := want.Pods[address]; !wanted || up != wantUp || d.unadmitted.Has(address) {
			return false
		}
	}
	return !spare.Broken && spare.serves() == want.serves()
}
