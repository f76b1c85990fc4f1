package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	netv1alpha1 "github.com/fleetnet/fleetnet/apis/networking/v1alpha1"
	"github.com/fleetnet/fleetnet/internal/cli/internal/kube"
	"github.com/fleetnet/fleetnet/internal/cli/internal/observed"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/rules/policy"
	"github.com/fleetnet/fleetnet/internal/text"
)

var (
	fleetExport    = netv1alpha1.GroupVersion.WithKind("ServiceExport")
	standardExport = schema.GroupVersion(mcsv1beta1.GroupVersion).WithKind("ServiceExport")
)

// policyFlags are named as their annotations end.
var policyFlags = []struct{ annotation, usage string }{
	{netv1alpha1.AnnotationWeight, "0 takes this cluster out of the service, and 1 puts it back."},
	{netv1alpha1.AnnotationPriority, "0 to 1000. The lowest number that has ready pods gets the traffic."},
	{netv1alpha1.AnnotationAffinity, "Which clusters importers prefer: none, local or remote."},
	{netv1alpha1.AnnotationMinReady, "While the preferred clusters have fewer ready pods than this, the next in line get calls too."},
	{netv1alpha1.AnnotationConsumers, "The members that may import, with commas. The default is all."},
	{netv1alpha1.AnnotationEndpoints, "Whose addresses to export: pods, or nodes on an overlay network. The default is the member's."},
	{netv1alpha1.AnnotationNodePorts, "For nodes, pairs of PORT:NODEPORT. By default the node ports follow from the service's name."},
}

// printedObject prints as a manifest, or else as text.
type printedObject struct {
	*unstructured.Unstructured
	summary string
}

func (p printedObject) String() string { return p.summary }

func (a *app) exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export SERVICE",
		Short: "Offer a Service to the fleet",
		Long: `Create a ServiceExport for a Service, or change its traffic policy, and wait for the hub's verdict.
It exits with 3 if the export is refused or in conflict.`,
		Example: `  kubectl fleetnet export web -n shop
  kubectl fleetnet export web -n shop --standard     # web.shop.svc.clusterset.local in every member
  kubectl fleetnet export web -n shop --weight 0     # take this cluster out of the service`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeServices,
	}
	var dry dryRun
	flags := command.Flags()
	standard := flags.Bool("standard", false, "Use multicluster.x-k8s.io, so that every member with the namespace imports the service.")
	for _, flag := range policyFlags {
		flags.String(path.Base(flag.annotation), "", flag.usage)
	}
	dry.addFlag(flags, "Print the manifest, and change nothing.")
	wait := flags.Bool("wait", true, "Wait for the hub's verdict.")
	timeout := addTimeoutFlag(flags, time.Minute)

	command.RunE = func(command *cobra.Command, args []string) error {
		service, err := a.service(args[0])
		if err != nil {
			return err
		}
		annotations := map[string]string{}
		for _, flag := range policyFlags {
			if given := flags.Lookup(path.Base(flag.annotation)); given.Changed {
				annotations[flag.annotation] = strings.TrimSpace(given.Value.String())
			}
			if _, problems := policy.Parse(policy.Policy{}, annotations); len(problems) > 0 {
				return usagef("--%s: %s", path.Base(flag.annotation), problems[0].Message)
			}
		}
		export := manifests.NewUnstructured(fleetExport, service.Namespace, service.Name)
		if *standard {
			export.SetGroupVersionKind(standardExport)
		}
		if dry {
			if len(annotations) > 0 {
				export.SetAnnotations(annotations)
			}
			return a.print(printedObject{export, string(manifests.Objects{export}.YAML())})
		}

		member, err := a.member()
		if err != nil {
			return err
		}
		ctx, cancel := withTimeout(command.Context(), *timeout)
		defer cancel()
		if export, err = writeExport(ctx, member, export, annotations, !flags.Changed("standard")); err != nil {
			return err
		}
		if !*wait {
			return a.print(printedObject{export, fmt.Sprintf("%s has a ServiceExport\n", service)})
		}
		return a.awaitVerdict(ctx, member, export, len(annotations) > 0)
	}
	return command
}

// writeExport, with eitherAPI, changes the policy of a standard export rather than add one of the fleet's beside it.
func writeExport(
	ctx context.Context, member *kube.Cluster, export *unstructured.Unstructured, annotations map[string]string, eitherAPI bool,
) (*unstructured.Unstructured, error) {
	key := client.ObjectKeyFromObject(export)
	if found, err := member.Find(ctx, key.Namespace, key.Name, &corev1.Service{}); !found {
		return nil, cmp.Or(err, fmt.Errorf("context %s has no Service %s", member.Context, key))
	}
	other := manifests.NewUnstructured(standardExport, key.Namespace, key.Name)
	if export.GroupVersionKind() == standardExport {
		other.SetGroupVersionKind(fleetExport)
	}
	exists, err := member.Find(ctx, key.Namespace, key.Name, export)
	otherExists, otherErr := member.Find(ctx, key.Namespace, key.Name, other)
	if err := errors.Join(err, otherErr); err != nil {
		return nil, err
	}
	if otherExists && !exists && eitherAPI {
		export = other
	} else if otherExists {
		if err := keepInAgreement(ctx, member, other, annotations); err != nil {
			return nil, err
		}
	}
	_, err = controllerutil.CreateOrPatch(ctx, member, export, func() error {
		if len(annotations) > 0 {
			export.SetAnnotations(labels.Merge(export.GetAnnotations(), annotations))
		}
		return nil
	})
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("context %s does not serve the ServiceExport of %s; join it to a fleet first",
			member.Context, export.GroupVersionKind().Group)
	}
	return export, err
}

// keepInAgreement changes those of the annotations that a service's other export has: where two disagree, neither counts.
func keepInAgreement(ctx context.Context, member *kube.Cluster, other *unstructured.Unstructured, annotations map[string]string) error {
	_, err := controllerutil.CreateOrPatch(ctx, member, other, func() error {
		own := other.GetAnnotations()
		for key, value := range annotations {
			if _, has := own[key]; has {
				own[key] = value
			}
		}
		other.SetAnnotations(own)
		return nil
	})
	return err
}

func (a *app) awaitVerdict(ctx context.Context, member *kube.Cluster, export *unstructured.Unstructured, annotated bool) error {
	key := client.ObjectKeyFromObject(export)
	var fault *metav1.Condition
	began := time.Now()
	err := kube.Progress(a.progress).Wait(ctx, func() (string, error) {
		// The conditions of the two APIs have one shape.
		var typed netv1alpha1.ServiceExport
		if err := member.Get(ctx, key, export); err != nil {
			return "", err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(export.Object, &typed); err != nil {
			return "", err
		}
		// An annotation does not change the generation, so the conditions may be from before this command.
		if lease, err := observed.ReadLease(ctx, member, a.systemNamespace, observed.MemberNet); err != nil || lease.Down() {
			return observed.MemberNet + " to run", err
		}
		var awaited string
		awaited, fault = exportState(typed.Status.Conditions)
		mayBeOutdated := (fault != nil || annotated) && time.Since(began) < time.Second
		if awaited == "" && mayBeOutdated {
			awaited = "the hub's verdict"
		}
		return awaited, nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w; the ServiceExport stays, and this shows more: kubectl fleetnet explain %s -n %s", err, key.Name, key.Namespace)
	case fault == nil:
		return a.print(printedObject{export, fmt.Sprintf("%s is exported\n", key)})
	}
	summary := fmt.Sprintf("%s has a ServiceExport, but (%s) %s\n", key, fault.Reason, text.Printable(fault.Message))
	return cmp.Or(a.print(printedObject{export, summary}), errBroken)
}

// exportState returns what an export still waits for, or else what is wrong with it, if anything.
func exportState(conditions []metav1.Condition) (awaited string, fault *metav1.Condition) {
	find := func(conditionType string) *metav1.Condition {
		return meta.FindStatusCondition(conditions, conditionType)
	}
	valid, ready := find(netv1alpha1.ConditionValid), find(netv1alpha1.ConditionReady)
	switch {
	case valid == nil || ready == nil:
		return observed.MemberNet + " to see the export", nil
	case valid.Status != metav1.ConditionTrue:
		return "", valid
	case meta.IsStatusConditionFalse(conditions, netv1alpha1.ConditionHubConnected):
		return "", find(netv1alpha1.ConditionHubConnected)
	case meta.IsStatusConditionTrue(conditions, netv1alpha1.ConditionDegraded):
		return "", find(netv1alpha1.ConditionDegraded)
	case ready.Reason == netv1alpha1.ReasonPending:
		return "the hub's verdict", nil
	case ready.Status != metav1.ConditionTrue:
		return "", ready
	case meta.IsStatusConditionTrue(conditions, netv1alpha1.ConditionConflict):
		return "", find(netv1alpha1.ConditionConflict)
	case meta.IsStatusConditionFalse(conditions, netv1alpha1.ConditionEndpointsAccepted):
		return "", find(netv1alpha1.ConditionEndpointsAccepted)
	}
	return "", nil
}

type unexported struct {
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	// Deleted has the API group of each ServiceExport that there was.
	Deleted []string `json:"deleted"`
}

func (u unexported) String() string {
	if len(u.Deleted) == 0 {
		return fmt.Sprintf("%s/%s was not exported\n", u.Namespace, u.Service)
	}
	return fmt.Sprintf("%s/%s is no longer exported\n", u.Namespace, u.Service)
}

func (a *app) unexportCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unexport SERVICE",
		Short:             "Withdraw a Service from the fleet",
		Long:              "Delete a Service's ServiceExports, of both APIs. The Service stays.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeServices,
		RunE: func(command *cobra.Command, args []string) error {
			service, err := a.service(args[0])
			if err != nil {
				return err
			}
			member, err := a.member()
			if err != nil {
				return err
			}
			result := unexported{Namespace: service.Namespace, Service: service.Name, Deleted: []string{}}
			for _, kind := range []schema.GroupVersionKind{fleetExport, standardExport} {
				if err := member.Delete(command.Context(), manifests.NewUnstructured(kind, service.Namespace, service.Name)); err == nil {
					result.Deleted = append(result.Deleted, kind.Group)
				} else if kube.IgnoreAbsent(err) != nil {
					return err
				}
			}
			return a.print(result)
		},
	}
}
