package joinleave

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	clusterv1beta1 "github.com/fleetnet/fleetnet/apis/cluster/v1beta1"
	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/deploy/podnetwork"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/fleet/names"
	"github.com/fleetnet/fleetnet/internal/text"
)

// registration is what the hub has of a member. An object that does not exist has no name.
type registration struct {
	namespace  corev1.Namespace
	membership clusterv1beta1.InternalMemberCluster
}

// readRegistration refuses a member that someone else admits and removes.
func (c Clusters) readRegistration(ctx context.Context, name string) (*registration, error) {
	r := &registration{}
	if _, err := c.Hub.Find(ctx, "", names.MemberNamespace(name), &r.namespace); err != nil {
		return nil, c.Hub.Wrap(err)
	}
	if cluster := r.namespace.Annotations[memberstatus.AnnotationCluster]; cluster != "" {
		return nil, fmt.Errorf("member %s belongs to the Cluster %s; it joins and leaves as a FleetNetwork selects that Cluster", name, cluster)
	}
	if kubeFleet, err := memberstatus.OnKubeFleetHub(c.Hub.RESTMapper()); err != nil {
		return nil, err
	} else if kubeFleet {
		return nil, fmt.Errorf("context %s is a KubeFleet hub, where a MemberCluster decides who is a member; "+
			"install the agents with the member chart", c.Hub.Context)
	}
	_, err := c.Hub.Find(ctx, names.MemberNamespace(name), name, &r.membership)
	return r, err
}

// heldByAnother reports whether another cluster is the member of this name.
func (r *registration) heldByAnother(cluster types.UID) bool {
	holder := observed.ClusterOf(&r.namespace, &r.membership)
	return r.membership.Name != "" && holder != "" && holder != cluster
}

// declares reports whether the cluster is registered, with a value for an annotation.
func (r *registration) declares(annotation string) bool {
	return r.membership.Name != "" && r.namespace.Annotations[annotation] != ""
}

// nameOnHub returns the name under which the hub knows a cluster, or "".
func (c Clusters) nameOnHub(ctx context.Context, cluster types.UID) (string, error) {
	members, err := observed.ReadMembers(ctx, c.Hub)
	if err != nil {
		return "", c.Hub.Wrap(err)
	}
	for _, member := range members {
		if member.Cluster == cluster {
			return member.Name, nil
		}
	}
	return "", nil
}

var memberName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$`)

// CheckName returns an error unless a name can be a member's.
func CheckName(name string) error {
	if !memberName.MatchString(name) {
		return fmt.Errorf("%q cannot be a member's name, which is at most 50 lower-case letters, digits and hyphens", name)
	}
	return nil
}

// claimName keeps a cluster from having two names, and two clusters from having one.
func (c Clusters) claimName(ctx context.Context, wanted string, installed installation) (string, *registration, error) {
	if otherInstaller(installed.agent) == memberstatus.ProviderInstaller {
		return "", nil, fmt.Errorf("context %s joined through Cluster API, which renews its credential; if that hub is gone, "+
			"run leave --local first", c.Member.Context)
	}
	known, err := c.nameOnHub(ctx, installed.uid)
	if err != nil {
		return "", nil, err
	}
	current := cmp.Or(installed.name, known)
	name := cmp.Or(wanted, current, strings.ToLower(c.Member.Context))
	if err := CheckName(name); err != nil {
		return "", nil, fmt.Errorf("%w; give one: kubectl fleetnet join NAME", err)
	}
	if current != "" && current != name {
		return "", nil, fmt.Errorf("context %s is already the member %s; let it leave before it joins as %s", c.Member.Context, current, name)
	}
	registered, err := c.readRegistration(ctx, name)
	if err == nil && registered.heldByAnother(installed.uid) {
		err = fmt.Errorf("another cluster is the member %s; choose another name or, if that cluster is gone, "+
			"run: kubectl fleetnet leave %[1]s --hub-only", name)
	}
	return name, registered, err
}

// amend puts what an administrator may since have edited on the hub into the stored settings, or else the defaults.
func (r *registration) amend(stored *Settings, defaults Settings) *Settings {
	if r.membership.Name == "" {
		return stored
	}
	amended := *cmp.Or(stored, &defaults)
	amended.Region = r.namespace.Annotations[netv1alpha1.AnnotationRegion]
	amended.PodRanges = text.List(r.namespace.Annotations[netv1alpha1.AnnotationPodRanges])
	amended.NodeRanges = text.List(r.namespace.Annotations[netv1alpha1.AnnotationNodeRanges])
	amended.Heartbeat = time.Duration(r.membership.Spec.HeartbeatPeriodSeconds) * time.Second
	return &amended
}

// annotations has each even when it is empty, which means none, so that join can clear them.
func (s Settings) annotations() map[string]string {
	return map[string]string{
		netv1alpha1.AnnotationRegion:     s.Region,
		netv1alpha1.AnnotationPodRanges:  strings.Join(s.PodRanges, ","),
		netv1alpha1.AnnotationNodeRanges: strings.Join(s.NodeRanges, ","),
		netv1alpha1.AnnotationEndpoints:  s.DefaultEndpoints,
	}
}

func registrationObjects(name string, cluster types.UID, settings Settings, network podnetwork.Kind) manifests.Objects {
	namespace := manifests.NewUnstructured(corev1.SchemeGroupVersion.WithKind("Namespace"), "", names.MemberNamespace(name))
	namespace.SetAnnotations(labels.Merge(settings.annotations(), labels.Set{
		observed.AnnotationJoinedCluster: string(cluster), memberstatus.AnnotationOverlay: network.OverlayName(),
	}))
	membership := manifests.NewUnstructured(clusterv1beta1.GroupVersion.WithKind("InternalMemberCluster"), namespace.GetName(), name)
	membership.Object["spec"] = map[string]any{
		"state": string(clusterv1beta1.ClusterStateJoin), "heartbeatPeriodSeconds": int64(settings.Heartbeat.Seconds()),
	}
	return manifests.Objects{namespace, membership}
}
