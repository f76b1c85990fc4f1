package joinleave

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/fleetnet/fleetnet/internal/deploy/cloudconfig"
	"github.com/fleetnet/fleetnet/internal/deploy/coredns"
	"github.com/fleetnet/fleetnet/internal/deploy/manifests"
	"github.com/fleetnet/fleetnet/internal/fleet/memberstatus"
	"github.com/fleetnet/fleetnet/internal/program"
	"github.com/fleetnet/fleetnet/internal/rules/admission"
	"github.com/fleetnet/fleetnet/internal/text"
)

// Settings are a member's. They are stored in the member, so that a later join needs only the flags that change.
type Settings struct {
	Region     string        `json:"region,omitempty"`
	PodRanges  []string      `json:"podRanges,omitempty"`
	NodeRanges []string      `json:"nodeRanges,omitempty"`
	Heartbeat  time.Duration `json:"heartbeat"`

	Registry    string   `json:"registry"`
	Tag         string   `json:"tag"`
	PullSecrets []string `json:"pullSecrets,omitempty"`
	Replicas    int32    `json:"replicas"`

	// DefaultEndpoints is pods or nodes. Where an earlier version stored none, it is pods.
	DefaultEndpoints string `json:"defaultEndpoints,omitempty"`

	StandardAPI   bool                  `json:"standardAPI"`
	DNS           coredns.Mode          `json:"dns"`
	DNSImage      string                `json:"dnsImage,omitempty"`
	CloudConfig   *cloudconfig.Settings `json:"cloudConfig,omitempty"`
	MemberNetArgs []string              `json:"memberNetArgs,omitempty"`
	MCSArgs       []string              `json:"mcsArgs,omitempty"`
}

// SettingsFlags are the flags of Settings.
type SettingsFlags struct {
	// Notes tell the user, after Complete, what was ignored or taken for granted.
	Notes []string

	given           Settings
	cloudConfigPath string
	flags           *pflag.FlagSet
}

// agentFlags are those that have no effect on agents that someone else installed.
var agentFlags = []string{
	"replicas", "default-endpoints", "standard-api", "clusterset-dns", "clusterset-dns-image", "cloud-config", "member-net-arg", "mcs-arg",
}

// imageFlags apply to the agents, and to a hub that join installs.
var imageFlags = []string{"image-registry", "image-tag", "image-pull-secrets"}

// AddFlags registers the flags.
func (f *SettingsFlags) AddFlags(flags *pflag.FlagSet) {
	s := &f.given
	f.flags, s.DNS = flags, coredns.ModeOff
	flags.StringVar(&s.Region, "region", "", "The member's region. The default is the cloud config's location.")
	flags.StringSliceVar(&s.PodRanges, "pod-ranges", nil,
		"The CIDRs of the member's pods. The hub refuses its endpoints outside these and --node-ranges.")
	flags.StringSliceVar(&s.NodeRanges, "node-ranges", nil, "The CIDRs of the member's nodes.")
	flags.StringVar(&s.DefaultEndpoints, "default-endpoints", "",
		"Whose addresses the member exports: pods or nodes. The default is nodes for a new AKS member on an overlay.")
	flags.DurationVar(&s.Heartbeat, "heartbeat", 10*time.Second, "The time between heartbeats.")
	flags.StringVar(&s.Registry, "image-registry", manifests.DefaultRegistry, "The images are REGISTRY/PROGRAM:TAG.")
	flags.StringVar(&s.Tag, "image-tag", program.CurrentVersion(), "The images' tag.")
	flags.StringSliceVar(&s.PullSecrets, "image-pull-secrets", nil, "Secrets, in the programs' namespace, for pulling the images.")
	flags.Int32Var(&s.Replicas, "replicas", 2, "The replicas of each agent.")
	flags.BoolVar(&s.StandardAPI, "standard-api", true, "Serve multicluster.x-k8s.io. Switch it off where another implementation owns it.")
	flags.Var(&s.DNS, "clusterset-dns", "How to make clusterset.local resolve: off, auto, corefile, coredns-custom or forward.")
	flags.StringVar(&s.DNSImage, "clusterset-dns-image", "", "The image of the second CoreDNS, where one is needed.")
	flags.StringVar(&f.cloudConfigPath, "cloud-config", "",
		"An azure.json without secrets, or - for standard input. With none, load balancers are in node mode.")
	flags.StringArrayVar(&s.MemberNetArgs, "member-net-arg", nil, "A further flag for member-net. It can be repeated.")
	flags.StringArrayVar(&s.MCSArgs, "mcs-arg", nil, "A further flag for mcs. It can be repeated.")
}

// Complete cleans and checks what was given, and reads the cloud config.
func (f *SettingsFlags) Complete(stdin io.Reader) (err error) {
	s := &f.given
	s.Region = text.Region(s.Region)
	s.PodRanges, s.PullSecrets = text.List(strings.Join(s.PodRanges, ",")), text.List(strings.Join(s.PullSecrets, ","))
	s.Registry, s.Tag = strings.TrimRight(strings.TrimSpace(s.Registry), "/"), strings.TrimSpace(s.Tag)
	isEmpty := func(arg string) bool { return arg == "" }
	s.MemberNetArgs, s.MCSArgs = slices.DeleteFunc(s.MemberNetArgs, isEmpty), slices.DeleteFunc(s.MCSArgs, isEmpty)
	if _, err := admission.ParseCIDRs(s.PodRanges...); err != nil {
		return fmt.Errorf("--pod-ranges: %w", err)
	}
	s.NodeRanges, s.DefaultEndpoints = text.List(strings.Join(s.NodeRanges, ",")), strings.ToLower(strings.TrimSpace(s.DefaultEndpoints))
	if _, err := admission.ParseCIDRs(s.NodeRanges...); err != nil {
		return fmt.Errorf("--node-ranges: %w", err)
	}
	for _, arg := range slices.Concat(s.MemberNetArgs, s.MCSArgs) {
		if !strings.HasPrefix(arg, "-") {
			return fmt.Errorf("%q is not a flag; write, for example, --mcs-arg=--v=1", arg)
		}
	}
	switch {
	case s.Heartbeat < time.Second || s.Heartbeat > 10*time.Minute || s.Heartbeat%time.Second != 0:
		return errors.New("--heartbeat must be whole seconds, from 1s to 10m")
	case f.flags.Changed("default-endpoints") && s.DefaultEndpoints != memberstatus.Pods && !s.exportsNodes():
		return errors.New("--default-endpoints must be pods or nodes")
	case s.Replicas < 1:
		return errors.New("--replicas must be at least 1")
	case strings.Contains(s.Registry, "://"):
		return errors.New("--image-registry takes no scheme: write it as in an image's name")
	case f.cloudConfigPath == "":
		return nil
	}
	if s.CloudConfig, f.Notes, err = readCloudConfig(f.cloudConfigPath, stdin); err != nil {
		return fmt.Errorf("--cloud-config %s: %w", f.cloudConfigPath, err)
	}
	return nil
}

// applyTo returns the stored settings, which may be nil, changed by the flags that were given.
func (f *SettingsFlags) applyTo(stored *Settings) Settings {
	s := f.given
	if stored != nil {
		keep(f, "region", &s.Region, stored.Region)
		keep(f, "pod-ranges", &s.PodRanges, stored.PodRanges)
		keep(f, "node-ranges", &s.NodeRanges, stored.NodeRanges)
		keep(f, "default-endpoints", &s.DefaultEndpoints, stored.DefaultEndpoints)
		keep(f, "heartbeat", &s.Heartbeat, stored.Heartbeat)
		keep(f, "image-registry", &s.Registry, stored.Registry)
		keep(f, "image-tag", &s.Tag, stored.Tag)
		keep(f, "image-pull-secrets", &s.PullSecrets, stored.PullSecrets)
		keep(f, "replicas", &s.Replicas, stored.Replicas)
		keep(f, "standard-api", &s.StandardAPI, stored.StandardAPI)
		keep(f, "clusterset-dns", &s.DNS, stored.DNS)
		keep(f, "clusterset-dns-image", &s.DNSImage, stored.DNSImage)
		keep(f, "cloud-config", &s.CloudConfig, stored.CloudConfig)
		keep(f, "member-net-arg", &s.MemberNetArgs, stored.MemberNetArgs)
		keep(f, "mcs-arg", &s.MCSArgs, stored.MCSArgs)
	}
	if f.given.CloudConfig != nil && !f.flags.Changed("region") {
		s.Region = cmp.Or(s.Region, text.Region(s.CloudConfig.Location))
	}
	return s
}

func keep[T any](f *SettingsFlags, flag string, value *T, stored T) {
	if !f.flags.Changed(flag) {
		*value = stored
	}
}

var imageTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// check is for settings that are about to be installed.
func (s Settings) check() error {
	if !imageTag.MatchString(s.Tag) {
		return fmt.Errorf("%q cannot be an image's tag; name the images' version with --image-tag", s.Tag)
	}
	if s.exportsNodes() && !manifests.CanExportNodes(s.Tag) {
		return fmt.Errorf("agents of %s cannot export nodes; give a later --image-tag, or --default-endpoints pods", s.Tag)
	}
	if s.DNS != coredns.ModeOff && !s.StandardAPI {
		return errors.New("--clusterset-dns needs --standard-api, since CoreDNS reads the standard's ServiceImports")
	}
	return nil
}

func (s Settings) exportsNodes() bool { return s.DefaultEndpoints == memberstatus.Nodes }

func (s Settings) pods() manifests.Pods {
	return manifests.Pods{Registry: s.Registry, Tag: s.Tag, PullSecrets: s.PullSecrets, Replicas: s.Replicas}
}
