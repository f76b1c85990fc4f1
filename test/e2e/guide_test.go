package e2e_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetnet/fleetnet/test/localfleet"
	"github.com/fleetnet/fleetnet/test/localfleet/fleettest"
)

var (
	shellBlock  = regexp.MustCompile("(?s)```sh\n(.*?)```")
	examplePath = regexp.MustCompile(`examples/[\w/-]+\.yaml`)
	// A flag's name, as in --hub-context, is no word of its own.
	hubContext = regexp.MustCompile(`context hub\b`)
)

// guide runs the commands of a page of the manual, as they stand there but for the names of the clusters and the namespace.
type guide struct {
	*testing.T

	west, east cluster
	namespace  string
	blocks     []string
}

// openGuide fails the test if it ends with any of the page's commands not run.
func openGuide(t *testing.T, page string) *guide {
	t.Helper()
	g := &guide{T: t}
	g.west, g.east = clusters(t)
	g.namespace = fleettest.Namespace(t, g.west, g.east)
	for _, block := range shellBlock.FindAllStringSubmatch(g.read(filepath.Join("docs", page)), -1) {
		g.blocks = append(g.blocks, block[1])
	}
	t.Cleanup(func() {
		if len(g.blocks) > 0 && !t.Failed() && !t.Skipped() {
			t.Errorf("the test did not run these commands of %s: %s", page, g.blocks)
		}
	})
	return g
}

func (g *guide) read(path string) string {
	g.Helper()
	root, err := localfleet.Root()
	fleettest.Must(g, err)
	content, err := os.ReadFile(filepath.Join(root, path))
	fleettest.Must(g, err)
	return string(content)
}

// runThrough runs the page's next blocks of commands, up to the first that has a phrase.
func (g *guide) runThrough(phrase string) {
	g.Helper()
	for len(g.blocks) > 0 {
		block := g.blocks[0]
		g.blocks = g.blocks[1:]
		if g.run(block); strings.Contains(block, phrase) {
			return
		}
	}
	g.Fatalf("the guide has no further command with %q", phrase)
}

func (g *guide) run(commands string) {
	g.Helper()
	commands = g.rename(hubContext.ReplaceAllString(commands, "context "+g.west.Name))
	commands = examplePath.ReplaceAllStringFunc(commands, func(path string) string { return g.manifest(g.read(path)) })
	output, err := run(g.Context(), "sh", "-ec", commands)
	fleettest.Must(g, err)
	g.Logf("%s%s", commands, output)
}

func (g *guide) rename(text string) string {
	return strings.NewReplacer("west", g.west.Name, "east", g.east.Name, "demo", g.namespace).Replace(text)
}

// manifest writes an example to a file, with images that the fleet has, and returns its path.
func (g *guide) manifest(example string) string {
	g.Helper()
	objects, err := localfleet.DecodeYAML([]byte(g.rename(example)))
	fleettest.Must(g, err)
	var content bytes.Buffer
	for _, object := range objects {
		if object.GetObjectKind().GroupVersionKind().Kind == "Deployment" {
			deployment := &appsv1.Deployment{}
			fleettest.Must(g, runtime.DefaultUnstructuredConverter.FromUnstructured(object.(*unstructured.Unstructured).Object, deployment))
			g.replaceImage(&deployment.Spec.Template.Spec)
			object = deployment
		}
		fleettest.Must(g, json.NewEncoder(&content).Encode(object))
	}
	path := filepath.Join(g.TempDir(), "example.json")
	fleettest.Must(g, os.WriteFile(path, content.Bytes(), 0o600))
	return path
}

// replaceImage is needed because the fleet can pull none. Traefik is the real program. In place of nginx, a pod
// answers with its cluster's name, and stops at once when it is told to.
func (g *guide) replaceImage(pod *corev1.PodSpec) {
	g.Helper()
	container := &pod.Containers[0]
	if strings.HasPrefix(container.Image, "traefik:") {
		program, err := exec.LookPath("traefik")
		fleettest.Must(g, err)
		pod.Volumes = []corev1.Volume{{Name: "program", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: program}}}}
		container.VolumeMounts, container.Command = []corev1.VolumeMount{{Name: "program", MountPath: "/traefik"}}, []string{"/traefik"}
	} else {
		nodeName := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}
		container.Env = []corev1.EnvVar{{Name: "NODE", ValueFrom: nodeName}}
		container.Command = []string{"sh", "-c", "mkdir /tmp/api; echo ${NODE%-node*} | tee /tmp/index.html >/tmp/api/index.html; " +
			"trap exit TERM; httpd -f -p 8080 -h /tmp & wait"}
		container.ReadinessProbe.PeriodSeconds, container.ReadinessProbe.TimeoutSeconds = 1, 10
	}
	container.Image = toolbox
}

// deploy runs the example application under a name, and waits for its pods.
func (g *guide) deploy(c cluster, name string) {
	g.Helper()
	file := g.manifest(strings.ReplaceAll(g.read("examples/app.yaml"), "hello", name))
	g.kubectl(c, "apply", "-f", file)
	g.kubectl(c, "rollout", "status", "deployment", name, "--timeout=3m")
}

func (g *guide) kubectl(c cluster, args ...string) string {
	g.Helper()
	output, err := c.kubectl(g.Context(), append([]string{"--namespace", g.namespace}, args...)...)
	fleettest.Must(g, err)
	return output
}

// awaitNoPods waits until the application's pods in a cluster have ended.
func (g *guide) awaitNoPods(c cluster) {
	g.Helper()
	g.kubectl(c, "wait", "pods", "--selector=app=hello", "--for=delete", "--timeout=3m")
}
