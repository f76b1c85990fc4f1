package chaos_test

import (
	"fmt"
	"slices"
)

// This file is the model: what users have asked for, and what the manual says
// must follow from it. It imports nothing of the product.

const members = 3

var regions = [members]string{"westeurope", "westeurope", "eastus2"}

func memberName(member int) string { return fmt.Sprintf("member-%d", member+1) }

// Every Service has the main port, and some have the extra one.
const (
	mainPort  = 80
	extraPort = 81
	// targetOffset leads from a Service's port to its pods'.
	targetOffset = 8000
)

type pod struct {
	ip, node string
	ready    bool
}

// part is what one member has of a service.
type part struct {
	hasService, exported, hasExtraPort bool
	pods                               []pod

	// overNodes exports nodes in the place of pods.
	overNodes bool
	priority  int
	drained   bool
	// consumers is empty for all.
	consumers []string

	imports, balances bool
	// fillsOwn puts the import annotation on the member's own Service. HasFront adds one without a
	// selector, which takes the pods of frontClusters, or of all if that is empty.
	fillsOwn, hasFront bool
	frontClusters      []string
}

type service struct {
	name               string
	standard, headless bool
	// public load balancers are Global from the start; the others are internal.
	public bool
	// frozen services are never edited.
	frozen bool
	// switches is true if the exports change between pods and nodes. NodePortOffset leads from a port to its node port.
	switches       bool
	nodePortOffset int
	// anchor, unless it is noAnchor, is a member that always offers everyone a
	// ready pod. Nobody stops importing such a service, so it must never be empty.
	anchor   int
	affinity string
	minReady int
	parts    [members]part
	// draining is the same in every service: a drain is of a whole member.
	draining [members]bool
}

const noAnchor = -1

func (p part) offered() bool { return p.hasService && p.exported }

func (p part) ports() []int {
	if p.hasExtraPort {
		return []int{mainPort, extraPort}
	}
	return []int{mainPort}
}

func (p part) readyPods() (ips []string) {
	for _, pod := range p.pods {
		if pod.ready {
			ips = append(ips, pod.ip)
		}
	}
	return ips
}

// published returns the ready addresses that an exporter gives other clusters and all load balancers.
func (p part) published() (ips []string) {
	if !p.overNodes {
		return p.readyPods()
	}
	for _, pod := range p.pods {
		if pod.ready && !slices.Contains(ips, pod.node) {
			ips = append(ips, pod.node)
		}
	}
	return ips
}

// targets returns where an importer sends the calls to a port that go to an exporter. It calls its own pods directly.
func (s service) targets(importer, exporter, port int) (ips []string, target int) {
	if p := s.parts[exporter]; p.overNodes && exporter != importer {
		return p.published(), port + s.nodePortOffset
	}
	return s.parts[exporter].readyPods(), port + targetOffset
}

// sources returns the members whose pods an importer may see.
func (s service) sources(importer int) (sources []int) {
	for member, p := range s.parts {
		if p.offered() && (len(p.consumers) == 0 || slices.Contains(p.consumers, memberName(importer))) {
			sources = append(sources, member)
		}
	}
	return sources
}

// able returns the candidates that could take calls to a port. A drained member is among them only if no other pod is ready.
func (s service) able(candidates []int, port int, hasOtherPods bool) []int {
	able := only(candidates, func(member int) bool {
		p := s.parts[member]
		return len(p.readyPods()) > 0 && (s.headless || !p.drained && slices.Contains(p.ports(), port))
	})
	if undrained := only(able, func(member int) bool { return !s.draining[member] }); len(undrained) > 0 || hasOtherPods {
		return undrained
	}
	return able
}

// firstInLine returns the members before whom there are fewer ready pods than are needed.
func (s service) firstInLine(able []int, needed int, rank func(member int) int) []int {
	return only(able, func(member int) bool {
		ahead := 0
		for _, other := range able {
			if rank(other) < rank(member) {
				ahead += len(s.parts[other].readyPods())
			}
		}
		return ahead < needed
	})
}

func (s service) priority(member int) int {
	if s.draining[member] {
		return 1000 + s.parts[member].priority
	}
	return s.parts[member].priority
}

// inService returns the sources whose priority gets a load balancer's calls to a port.
func (s service) inService(importer, port int) []int {
	return s.firstInLine(s.able(s.sources(importer), port, false), max(s.minReady, 1), s.priority)
}

// called returns the candidates that get an importer's own calls to a port, beside so many pods that nobody exports.
func (s service) called(importer, port int, candidates []int, unexportedPods int) []int {
	able, needed := s.able(candidates, port, unexportedPods > 0), max(s.minReady, 1)
	if s.headless {
		return able
	}
	if s.affinity == "local" {
		needed -= unexportedPods
	}
	return s.firstInLine(able, needed, func(member int) int {
		distance := 0
		switch {
		case s.affinity == "local" && regions[member] != regions[importer]:
			distance = 2
		case s.affinity == "local" && member != importer, s.affinity == "remote" && member == importer:
			distance = 1
		}
		return 10*s.priority(member) + distance
	})
}

func only(all []int, keep func(int) bool) []int {
	return slices.DeleteFunc(slices.Clone(all), func(member int) bool { return !keep(member) })
}

// wantedImport lists, as facts, what an importer should hold.
func (s service) wantedImport(importer int) (facts []fact) {
	own := s.parts[importer]
	if len(s.sources(importer)) == 0 || !s.standard && !own.imports && !own.balances && !own.fills() {
		return nil
	}
	for _, p := range s.parts {
		if p.offered() {
			for _, port := range p.ports() {
				facts = append(facts, portFact(s.name, importer, port, s.headless))
			}
		}
	}
	for _, member := range s.sources(importer) {
		for _, port := range s.parts[member].ports() {
			if !slices.Contains(s.called(importer, port, s.sources(importer), 0), member) {
				continue
			}
			ips, target := s.targets(importer, member, port)
			for _, ip := range ips {
				facts = append(facts, routeFact(s.name, importer, port, ip, target))
			}
		}
	}
	return facts
}

// wantedPools lists, as facts, what a member's load balancers should hold.
func (s service) wantedPools(owner int) (facts []fact) {
	if !s.parts[owner].balances {
		return nil
	}
	withoutDrains := s
	withoutDrains.draining = [members]bool{}
	for _, member := range s.sources(owner) {
		for _, port := range s.parts[member].ports() {
			inService := s.inService(owner, port)
			regionHasOthers := slices.ContainsFunc(inService, func(other int) bool { return regions[other] == regions[member] })
			// A drained member goes on serving a regional address that it would serve without any drain.
			wouldServe := slices.Contains(withoutDrains.inService(owner, port), member)
			up := slices.Contains(inService, member) || s.draining[member] && wouldServe && !regionHasOthers
			for _, ip := range s.parts[member].published() {
				facts = append(facts, poolFact(s.name, memberName(owner), regions[member], port, ip, up))
			}
		}
	}
	return facts
}

// wantedRecords lists, as facts, what the hub should have from a member.
func (s service) wantedRecords(member int) []fact {
	if !s.parts[member].offered() {
		return nil
	}
	return []fact{recordFact(s.name, memberName(member), "export"), recordFact(s.name, memberName(member), "slice")}
}

// fact is one thing that holds of a service.
type fact struct {
	subject

	text string
}

// subject is what one member, or its load balancer, or the hub on its behalf, has of a service.
type subject struct {
	service, member string
	layer           layer
}

type layer string

const (
	inImport layer = "import"
	inFill   layer = "filled Services"
	inPool   layer = "load balancer"
	onHub    layer = "export"
)

func (s subject) String() string {
	return fmt.Sprintf("the %s of %s in %s", s.layer, s.service, s.member)
}

func (f fact) String() string { return fmt.Sprintf("%s %s", f.subject, f.text) }

func portFact(service string, importer, port int, headless bool) fact {
	return fact{subject{service, memberName(importer), inImport}, fmt.Sprintf("has port %d, headless=%t", port, headless)}
}

func routeFact(service string, importer, port int, ip string, target int) fact {
	return fact{subject{service, memberName(importer), inImport}, fmt.Sprintf("routes port %d to %s:%d", port, ip, target)}
}

func poolFact(service, owner, region string, port int, ip string, up bool) fact {
	return fact{subject{service, owner, inPool}, fmt.Sprintf("has %s for port %d in %s, up=%t", ip, port, region, up)}
}

func recordFact(service, member, kind string) fact {
	return fact{subject{service, member, onHub}, "has its " + kind + " record on the hub"}
}
