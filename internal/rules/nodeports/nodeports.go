// Package nodeports chooses the node ports of a service. Each exporter makes the same
// choice on its own, because a load balancer has one backend port for all of them.
package nodeports

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetnet/fleetnet/internal/text"
)

// Kubernetes' default range, less the lower band that it keeps for ports that people choose.
const (
	first = 30086
	last  = 32767
)

// ByPort maps the number of a Service's port to its node port. TCP and UDP share one.
type ByPort map[int32]int32

// Candidates returns the node ports to try for one of a service's ports, best first.
// Exporters of different versions must agree on them, so they must never change.
func Candidates(service types.NamespacedName, port int32) (candidates []int32) {
	hash := sha256.Sum256(fmt.Appendf(nil, "%s:%d", service, port))
	for word := range slices.Chunk(hash[:], 4) {
		candidates = append(candidates, first+int32(binary.BigEndian.Uint32(word)%(last-first+1)))
	}
	return candidates
}

var separator = regexp.MustCompile(`\s*[:=]\s*`)

// Parse reads a list such as "80:31080, 443:31443".
func Parse(value string) (ByPort, error) {
	ports := ByPort{}
	for _, pair := range text.List(separator.ReplaceAllString(value, ":")) {
		left, right, _ := strings.Cut(pair, ":")
		port, nodePort := number(left), number(right)
		switch {
		case port == 0 || nodePort == 0:
			return nil, fmt.Errorf("%s is not a port of the Service and a node port, such as 80:31080", text.Quote(pair))
		case ports[port] == nodePort:
		case ports[port] != 0:
			return nil, fmt.Errorf("it gives port %d two node ports", port)
		case ports.Uses(nodePort):
			return nil, fmt.Errorf("it gives node port %d to two ports", nodePort)
		}
		ports[port] = nodePort
	}
	if len(ports) == 0 {
		return nil, errors.New("it names no port; list pairs such as 80:31080, or remove it")
	}
	return ports, nil
}

// number returns 0 for anything but a port number.
func number(digits string) int32 {
	parsed, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0
	}
	return int32(parsed)
}

// Uses reports whether some port has a node port.
func (p ByPort) Uses(nodePort int32) bool {
	return slices.Contains(slices.Collect(maps.Values(p)), nodePort)
}

// String returns what Parse reads.
func (p ByPort) String() string {
	var pairs []string
	for _, port := range slices.Sorted(maps.Keys(p)) {
		pairs = append(pairs, fmt.Sprintf("%d:%d", port, p[port]))
	}
	return strings.Join(pairs, ",")
}

// Choose gives each of a service's ports the first node port that is free of: the pinned one, the one
// that it has, and its candidates. It leaves out a port for which none is, so that the API server chooses.
func Choose(service types.NamespacedName, ports []int32, pinned, current ByPort, isFree func(nodePort int32) bool) ByPort {
	chosen := ByPort{}
	for _, options := range []func(port int32) []int32{
		func(port int32) []int32 { return []int32{pinned[port]} },
		func(port int32) []int32 { return []int32{current[port]} },
		func(port int32) []int32 { return Candidates(service, port) },
	} {
		for _, port := range slices.Sorted(slices.Values(ports)) {
			for _, nodePort := range options(port) {
				if chosen[port] == 0 && nodePort != 0 && !chosen.Uses(nodePort) && isFree(nodePort) {
					chosen[port] = nodePort
				}
			}
		}
	}
	return chosen
}
