package controller

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/slipway/slipway/internal/version"
)

const program = "slipway-cloud-controller"

type options struct {
	providers []Provider

	providerName, cloudConfig, kubeconfig, namespace string
	secrets                                          []string

	clusterName, clusterID, clusterCIDR string
	podRanges                           []*net.IPNet
	managed, routes, elect              bool
	lease, listen                       string
	serviceWorkers, verbosity           int
	resyncPeriod, addressPeriod         time.Duration
}

// Flags of other controllers that have no meaning here. They are accepted, so that a manifest needs only a new image and command.
var (
	idleSwitches = strings.Fields("allow-untagged-cloud use-service-account-credentials allocate-node-cidrs profiling")
	idleValues   = strings.Fields("bind-address secure-port webhook-secure-port route-reconciliation-period authentication-kubeconfig authorization-kubeconfig")
)

// Command returns the program's command line.
func Command(providers ...Provider) *cobra.Command {
	o := &options{providers: providers}
	root := &cobra.Command{
		Use: program, Version: version.String(), Args: cobra.NoArgs, SilenceUsage: true,
		Short: "Give Nodes their addresses and labels, and Services their load balancers, on OpenStack and Hetzner",
		RunE: func(command *cobra.Command, _ []string) error {
			provider, err := o.prepare()
			if err != nil {
				return err
			}
			for _, name := range slices.Concat(idleSwitches, idleValues) {
				if command.Flags().Changed(name) {
					slog.Info("this flag has no effect here", "flag", name)
				}
			}
			client, err := o.client()
			if err != nil {
				return err
			}
			return o.serve(command.Context(), client, provider)
		},
	}
	shared := root.PersistentFlags()
	shared.StringVar(&o.providerName, "cloud-provider", "", "openstack or hetzner (also hcloud)")
	shared.StringVar(&o.cloudConfig, "cloud-config", "", "the `file` cloud.conf, or for Hetzner one with exclude_servers")
	shared.StringSliceVar(&o.secrets, "secret", nil, "Secrets to read the settings from; of two that have a key, the first counts")
	shared.StringVar(&o.namespace, "namespace", "kube-system", "the namespace of the Secrets and the Leases")
	shared.StringVar(&o.kubeconfig, "kubeconfig", "", "the `file` that leads to the cluster; else $KUBECONFIG, ~/.kube/config or the pod's account")
	o.declare(root.Flags())
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(o.checkCommand())
	return root
}

func (o *options) declare(flags *pflag.FlagSet) {
	flags.StringVar(&o.clusterName, "cluster-name", "kubernetes", "a part of the names of load balancers")
	flags.StringVar(&o.clusterID, "cluster-id", "", "the mark on all that the controller makes (default the UID of kube-system)")
	flags.BoolVar(&o.managed, "managed", false, "Slipway built the cluster, so that nodes can start without the cloud's API")
	flags.StringVar(&o.clusterCIDR, "cluster-cidr", "", "the pods' `ranges`, if the cloud is to route them")
	flags.BoolVar(&o.routes, "configure-cloud-routes", true, "keep a route to each node's pods, given --cluster-cidr and a router or network")
	flags.BoolVar(&o.elect, "leader-elect", true, "work only while holding the Lease")
	flags.StringVar(&o.lease, "leader-elect-resource-name", "cloud-controller-manager", "the Lease's name")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:6447", "the `address` of /healthz and /metrics")
	flags.IntVar(&o.serviceWorkers, "concurrent-service-syncs", 8, "how many load balancers are worked on at once")
	flags.DurationVar(&o.resyncPeriod, "resync-period", time.Minute, "how often load balancers are compared with their Services")
	flags.DurationVar(&o.addressPeriod, "node-status-update-frequency", 5*time.Minute, "how often the nodes' addresses are refreshed")
	flags.IntVarP(&o.verbosity, "v", "v", 0, "how much to log")
	for _, name := range idleSwitches {
		flags.Bool(name, false, "")
	}
	for _, name := range idleValues {
		flags.String(name, "", "")
	}
	for _, name := range slices.Concat(idleSwitches, idleValues) {
		flags.Lookup(name).Hidden = true
	}
}

func (o *options) prepare() (provider Provider, err error) {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-o.verbosity)}))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
	if o.serviceWorkers < 1 || o.resyncPeriod < time.Second || o.addressPeriod < time.Second {
		return provider, errors.New("--concurrent-service-syncs must be 1 or more, and each period a second or more")
	}
	if o.podRanges, err = parseRanges(o.clusterCIDR); err != nil {
		return provider, err
	}
	i := slices.IndexFunc(o.providers, func(p Provider) bool { return slices.Contains(p.Names, o.providerName) })
	if i < 0 {
		return provider, fmt.Errorf("--cloud-provider is %s; give openstack or hetzner", cmp.Or(o.providerName, "missing"))
	}
	return o.providers[i], nil
}

func (o *options) client() (kubernetes.Interface, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w; give --kubeconfig", err)
	}
	config.QPS, config.Burst, config.ContentType, config.UserAgent = 100, 200, runtime.ContentTypeProtobuf, program+"/"+version.String()
	return kubernetes.NewForConfig(config)
}
