package manifests

import (
	"cmp"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DefaultRegistry is what comes before a program's name in its image's name, unless something else is given.
// Without a host, the name would mean someone else's account at a public registry.
const DefaultRegistry = "localhost/fleetnet"

const (
	metricsPort = 8080
	probePort   = 8081
	nonRootUser = 65532
)

// Pods says how the programs of one cluster run. Only Tag is required.
type Pods struct {
	Registry, Tag string
	PullSecrets   []string
	Replicas      int32
	Resources     *corev1.ResourceRequirements
	NodeSelector  map[string]string
	Tolerations   []corev1.Toleration
}

// workload is one program on one cluster.
type workload struct {
	Pods
	namespace, program, image string
	// command is the subcommand, which must come before any flag.
	command, args          []string
	clusterRules, ownRules []rbacv1.PolicyRule
	podAnnotations         map[string]string
	volumes                []corev1.Volume
	mounts                 []corev1.VolumeMount
}

// ServiceAccountName returns the name of a program's service account, and of its Deployment.
func ServiceAccountName(program string) string {
	return Product + "-" + program
}

func (w *workload) meta() metav1.ObjectMeta {
	meta := objectMeta(w.namespace, ServiceAccountName(w.program))
	meta.Labels[LabelName] = w.program
	return meta
}

// clusterMeta starts the name with the namespace, because clusterctl upgrades and deletes no other cluster-scoped objects.
func (w *workload) clusterMeta(suffix string) metav1.ObjectMeta {
	meta := w.meta()
	meta.Namespace, meta.Name = "", w.namespace+"-"+w.program+suffix
	return meta
}

func (w *workload) mount(name, path string, source corev1.VolumeSource) {
	w.volumes = append(w.volumes, corev1.Volume{Name: name, VolumeSource: source})
	w.mounts = append(w.mounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: true})
}

// mountAzureToken projects the token ourselves, which makes the workload identity webhook unnecessary.
func (w *workload) mountAzureToken(audience string) {
	token := &corev1.ServiceAccountTokenProjection{Audience: audience, ExpirationSeconds: new(int64(3600)), Path: path.Base(azureTokenFile)}
	w.mount("azure-token", path.Dir(azureTokenFile), corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
	})
}

func (w *workload) objects() []runtime.Object {
	meta := w.meta()
	metrics := w.meta()
	metrics.Name += "-metrics"
	return slices.Concat(
		[]runtime.Object{&corev1.ServiceAccount{ObjectMeta: meta}},
		grant(w.clusterMeta(""), w.clusterRules, w.namespace, meta.Name),
		grant(meta, append(Rules("leader-election"), w.ownRules...), w.namespace, meta.Name),
		[]runtime.Object{
			w.deployment(),
			&policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
				Selector:                   &metav1.LabelSelector{MatchLabels: meta.Labels},
				MaxUnavailable:             new(intstr.FromInt32(1)),
				UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
			}},
			&corev1.Service{ObjectMeta: metrics, Spec: corev1.ServiceSpec{
				Selector: meta.Labels,
				Ports: []corev1.ServicePort{
					{Name: "metrics", Protocol: corev1.ProtocolTCP, Port: metricsPort, TargetPort: intstr.FromString("metrics")},
				},
			}},
		})
}

func (w *workload) deployment() *appsv1.Deployment {
	meta := w.meta()
	selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
	pod := corev1.PodSpec{
		ServiceAccountName: meta.Name,
		Containers:         []corev1.Container{w.container()},
		Volumes:            w.volumes,
		NodeSelector:       labels.Merge(labels.Set{corev1.LabelOSStable: "linux"}, w.NodeSelector),
		Tolerations:        w.Tolerations,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(nonRootUser)),
			RunAsGroup:     new(int64(nonRootUser)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector,
		}},
	}
	for _, name := range w.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: new(cmp.Or(w.Replicas, 2)),
		Selector: selector,
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels, Annotations: w.podAnnotations}, Spec: pod},
	}}
}

func (w *workload) container() corev1.Container {
	resources := cmp.Or(w.Resources, &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
	})
	common := []string{
		"--leader-elect",
		"--leader-election-namespace=$(POD_NAMESPACE)",
		"--metrics-bind-address=:8080",
		"--health-probe-bind-address=:8081",
	}
	return corev1.Container{
		// clusterctl recognises a provider's Deployments by this name.
		Name:            "manager",
		Image:           w.registry() + "/" + w.image + ":" + w.Tag,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Args:            slices.Concat(w.command, common, w.args),
		Env:             []corev1.EnvVar{podField("NAMESPACE"), podField("NAME"), podField("UID")},
		Ports: []corev1.ContainerPort{
			{Name: "metrics", Protocol: corev1.ProtocolTCP, ContainerPort: metricsPort},
			{Name: "probes", Protocol: corev1.ProtocolTCP, ContainerPort: probePort},
		},
		LivenessProbe:            probe("/healthz", 20),
		ReadinessProbe:           probe("/readyz", 5),
		Resources:                *resources,
		VolumeMounts:             w.mounts,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

func (p Pods) registry() string {
	return cmp.Or(strings.TrimSuffix(p.Registry, "/"), DefaultRegistry)
}

func probe(path string, periodSeconds int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("probes")}},
		PeriodSeconds:  periodSeconds,
		TimeoutSeconds: 5,
	}
}

// podField returns the variable POD_<FIELD>, which holds that field of the pod's metadata.
func podField(field string) corev1.EnvVar {
	source := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata." + strings.ToLower(field)}
	return corev1.EnvVar{Name: "POD_" + field, ValueFrom: &corev1.EnvVarSource{FieldRef: source}}
}
