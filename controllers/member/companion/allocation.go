package companion

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// refusalLifetime is how long a node port that could not be had is not asked for again.
const refusalLifetime = 15 * time.Second

// nodePortRefusal is the API server's refusal of one node port.
type nodePortRefusal struct { //nolint:errname // It is named for what it is to its callers, who go on to another port.
	error

	nodePort int32
	// validRange is the cluster's, if the port lies outside it. Otherwise the port is taken.
	validRange *utilnet.PortRange
}

func (r *nodePortRefusal) Unwrap() error { return r.error }

var rangeInMessage = regexp.MustCompile(`valid ports is (\d+-\d+)`)

// asNodePortRefusal returns any other outcome of a write as it is.
func asNodePortRefusal(err error, sent *corev1.Service) error {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return err
	}
	for _, cause := range status.Status().Details.Causes {
		for i, port := range sent.Spec.Ports {
			if cause.Field != fmt.Sprintf("spec.ports[%d].nodePort", i) || port.NodePort == 0 {
				continue
			}
			refusal := &nodePortRefusal{error: err, nodePort: port.NodePort}
			if match := rangeInMessage.FindStringSubmatch(cause.Message); match != nil {
				refusal.validRange, _ = utilnet.ParsePortRange(match[1]) // Without it, the ports are refused one by one.
			}
			return refusal
		}
	}
	return err
}

// refusals are those that the API server has lately made for one companion.
type refusals struct {
	all  []*nodePortRefusal
	last time.Time
}

// add reports whether the refusal is news, and so whether another try could get further.
func (r *refusals) add(refusal *nodePortRefusal, now time.Time) bool {
	isNews := r.why(refusal.nodePort) == ""
	r.all, r.last = append(r.all, refusal), now
	return isNews
}

func (r *refusals) expire(now time.Time) {
	if now.Sub(r.last) >= refusalLifetime {
		r.all = nil
	}
}

func (r *refusals) why(nodePort int32) string {
	for _, refusal := range r.all {
		if refusal.validRange != nil && !refusal.validRange.Contains(int(nodePort)) {
			return "this cluster's node ports are " + refusal.validRange.String()
		}
		if refusal.nodePort == nodePort {
			return "the API server says that it is in use"
		}
	}
	return ""
}

// allocation knows which node ports a companion can have.
type allocation struct {
	// own is the companion, or nil.
	own      *corev1.Service
	services func() []*corev1.Service
	refusals *refusals
	// holders is filled when a port is first asked about that the companion does not have already.
	holders map[int32]*corev1.Service
}

func (a *allocation) isFree(nodePort int32) bool { return a.whyTaken(nodePort) == "" }

func (a *allocation) whyTaken(nodePort int32) string {
	if a.own != nil {
		for _, port := range a.own.Spec.Ports {
			if port.NodePort == nodePort {
				return ""
			}
		}
	}
	if a.holders == nil {
		a.holders = map[int32]*corev1.Service{}
		for _, service := range a.services() {
			a.holders[service.Spec.HealthCheckNodePort] = service
			for _, port := range service.Spec.Ports {
				a.holders[port.NodePort] = service
			}
		}
	}
	if holder := a.holders[nodePort]; holder != nil {
		return fmt.Sprintf("Service %s has it", client.ObjectKeyFromObject(holder))
	}
	return a.refusals.why(nodePort)
}
