package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway/slipway/internal/kops"
	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/spec"
)

func (a *app) createClusterCommand() *cobra.Command {
	var (
		options kops.ClusterOptions
		change  changeFlags
		dryRun  bool
		command *cobra.Command
	)
	cloudFlags := newCloudFlags(&options)
	command = a.namedClusterCommand("cluster", "Store a new cluster's spec, and with --yes build it", func(ctx context.Context, name string) error {
		options.Name = name
		forgetUnsetFlags(command.Flags(), &options)
		documents, loaded, err := kops.NewCluster(options)
		if err != nil {
			return err
		}
		if options.Cloud == spec.CloudLocal {
			a.warnOfUnused(cloudFlags)
		}
		check, builds := loaded.CheckStorable, change.Execute || change.Renders()
		if builds && !dryRun {
			check = loaded.Check
		}
		if err := check(); err != nil {
			return err
		}
		// A spec for AWS or Hetzner can be stored, and then edited, without an account that fits it.
		config, storesAsWritten := loaded.Config, loaded.Config.OnAWS() || loaded.Config.OnHetzner()
		switch {
		case dryRun:
			a.warnOfUnbuildable(config)
			return a.printDocuments(change.output, documents, false)
		case change.Renders() && config.OnHetzner():
			return lifecycle.TerraformRefusal(config)
		case !storesAsWritten:
			config.SetDefaults()
		}
		o, err := a.operator(ctx)
		if err != nil {
			return err
		}
		if builds && config.OnAWS() {
			change.New, err = &config, o.Store.CheckServesMachines()
		} else {
			err = o.Register(ctx, config)
		}
		if err != nil {
			return err
		}
		if change.New == nil && unbuildable(config) != nil || !builds && config.OnAWS() && o.Store.CheckServesMachines() != nil {
			a.sayStored(config)
			return nil
		}
		// On AWS, as under kOps, it does not wait for the machines.
		change.Name, change.Kubeconfig, change.Hold = name, &lifecycle.KubeconfigOptions{}, config.OnAWS()
		switch err := a.change(ctx, o, change); {
		case err != nil && !builds && storesAsWritten && ctx.Err() == nil && !change.detailedExitCode:
			a.progress().Warn("there is no preview: %v", err)
		case err != nil || builds:
			return err
		}
		a.sayStored(config)
		return nil
	})
	command.Example = "  sudo slipway create cluster --cloud local --name demo --node-count 2 --local-egress --yes\n" +
		"  slipway create cluster --cloud aws --name demo.k8s.local --state s3://BUCKET --zones eu-west-1a,eu-west-1b,eu-west-1c \\\n" +
		"    --control-plane-count 3 --topology private --yes\n" +
		"  slipway create cluster --cloud openstack --name demo.k8s.local --zones nova --image debian-12 --os-ext-net public \\\n" +
		"    --control-plane-count 3 --topology private --bastion --api-loadbalancer-type public --yes\n" +
		"  slipway create cluster --cloud hetzner --name demo.k8s.local --zones fsn1 --control-plane-count 3 --node-count 2 --yes\n" +
		"  slipway create cluster --cloud local --name demo --set spec.kubelet.maxPods=60 --dry-run -o yaml"
	a.addChangeFlags(command, &change)
	addTargetFlags(command, &change)
	addEditFlags(command, &options.Edits)
	flags := command.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "print the manifest, and store nothing")
	flags.StringVar(&options.Cloud, "cloud", "", "where the machines come from: aws, openstack, hetzner or local")
	options.ControlPlane.Count = flags.Int("control-plane-count", 0, "the number of control-plane machines (default one for each control-plane zone, or 1)")
	options.Nodes.Count = flags.Int("node-count", 0, "the number of workers (default one for each zone, or 1)")
	flags.StringVar(&options.KubernetesVersion, "kubernetes-version", "", "the version of Kubernetes (default "+spec.DefaultKubernetesVersion+")")
	flags.StringSliceVar(&options.FeatureGates, "kubernetes-feature-gates", nil, "feature gates to turn on, or with - in front, off")
	flags.StringVar(&options.Networking, "networking", "", "the pod network: builtin, calico, cilium, kube-router, flannel (as builtin), or cni for your own (default builtin)")
	flags.StringVar(&options.Authorization, "authorization", "", "the API's authorisation mode (default RBAC)")
	flags.StringVar(&options.APIPublicName, "api-public-name", "", "a further name in the API's certificates")
	flags.StringSliceVar(&options.AdminAccess, "admin-access", nil, "the address ranges that may reach the API, and SSH unless --ssh-access is given")
	flags.StringSliceVar(&options.SSHAccess, "ssh-access", nil, "the address ranges that may reach SSH")
	flags.StringVar(&options.SSHPublicKeyFile, "ssh-public-key", "", "the `file` of a public key to store with the cluster")
	flags.BoolVar(&options.LocalEgress, "local-egress", false, "give local machines a way out, to pull images")
	flags.AddFlagSet(cloudFlags)
	return command
}

// newCloudFlags returns the flags that mean something only on a cloud.
func newCloudFlags(o *kops.ClusterOptions) *pflag.FlagSet {
	flags := pflag.NewFlagSet("cloud", pflag.ContinueOnError)
	flags.StringSliceVar(&o.Nodes.Zones, "zones", nil, "the cluster's zones")
	flags.StringSliceVar(&o.ControlPlane.Zones, "control-plane-zones", nil, "the control plane's zones")
	for prefix, m := range map[string]*kops.Machines{"control-plane": &o.ControlPlane, "node": &o.Nodes} {
		of := " of " + prefix + " machines"
		flags.StringVar(&m.Sizes, prefix+"-size", "", "the machine type"+of+", or several with commas")
		flags.StringVar(&m.Image, prefix+"-image", "", "the image"+of)
		flags.StringVar(&m.Tenancy, prefix+"-tenancy", "", "the tenancy"+of)
		flags.IntVar(&m.VolumeSize, prefix+"-volume-size", 0, "the size in GB of the root volume"+of)
		flags.StringVar(&m.VolumeType, prefix+"-volume-type", "", "the type of the root volume"+of)
		flags.StringSliceVar(&m.SecurityGroups, prefix+"-security-groups", nil, "further security groups"+of)
	}
	flags.StringVar(&o.Image, "image", "", "the image of every machine")
	flags.BoolVar(&o.Bastion, "bastion", false, "add a bastion to a private topology")
	flags.StringVar(&o.BastionImage, "bastion-image", "", "the bastion's image")
	o.AssociatePublicIP = flags.Bool("associate-public-ip", false, "say whether machines get public addresses")
	flags.StringVar(&o.CloudLabels, "cloud-labels", "", "tags for the cloud's resources, as key=value with commas")
	flags.StringVar(&o.Channel, "channel", "", "kOps's channel, which is kept in the manifest")

	flags.StringVarP(&o.Topology, "topology", "t", "", "public or private (default public)")
	flags.StringSliceVar(&o.NetworkCIDRs, "network-cidr", nil, "the network's address ranges")
	flags.StringVar(&o.NetworkID, "network-id", "", "an existing network; also --network and --os-network")
	flags.StringSliceVar(&o.Subnets, "subnets", nil, "existing subnets, in the order of --zones")
	flags.StringSliceVar(&o.UtilitySubnets, "utility-subnets", nil, "existing utility subnets, in the order of --zones")
	flags.BoolVar(&o.DisableSubnetTags, "disable-subnet-tags", false, "leave the subnets untagged")
	flags.StringVar(&o.DNS, "dns", "", "public, private or none (default none)")
	flags.StringVar(&o.DNSZone, "dns-zone", "", "the DNS zone of the API's record")
	flags.StringVar(&o.APILoadBalancerType, "api-loadbalancer-type", "", "public or internal; on OpenStack, the API has no load balancer if this is empty")
	flags.StringVar(&o.APISSLCertificate, "api-ssl-certificate", "", "the certificate of the API's load balancer")
	flags.StringVar(&o.DiscoveryStore, "discovery-store", "", "where the service accounts' OIDC documents are published")

	flags.StringSliceVar(&o.EtcdClusters, "etcd-clusters", nil, "the names of the etcd clusters (default main,events)")
	flags.StringVar(&o.EtcdStorageType, "etcd-storage-type", "", "the type of etcd's volumes")
	o.EncryptEtcdStorage = flags.Bool("encrypt-etcd-storage", false, "say whether etcd's volumes are encrypted; on AWS they are by default")

	flags.StringVar(&o.OpenStack.ExternalNetwork, "os-ext-net", "", "the external network, for the router and floating IPs")
	flags.StringVar(&o.OpenStack.ExternalSubnet, "os-ext-subnet", "", "the external subnet of the router")
	flags.StringVar(&o.OpenStack.FloatingSubnet, "os-lb-floating-subnet", "", "the external subnet of load balancers")
	flags.StringVar(&o.OpenStack.DNSServers, "os-dns-servers", "", "the network's DNS servers, with commas")
	flags.BoolVar(&o.OpenStack.Octavia, "os-octavia", false, "use Octavia's load balancers")
	flags.StringVar(&o.OpenStack.OctaviaProvider, "os-octavia-provider", "", "Octavia's provider")
	flags.BoolVar(&o.OpenStack.IgnoreVolumeZone, "os-kubelet-ignore-az", false, "let Cinder choose the zone of volumes, where its zones are not Nova's")
	return flags
}

// forgetUnsetFlags tells a flag that was left out from one that was set to 0 or false.
func forgetUnsetFlags(flags *pflag.FlagSet, o *kops.ClusterOptions) {
	for name, count := range map[string]**int{"control-plane-count": &o.ControlPlane.Count, "node-count": &o.Nodes.Count} {
		if !flags.Changed(name) {
			*count = nil
		}
	}
	for name, truth := range map[string]**bool{"associate-public-ip": &o.AssociatePublicIP, "encrypt-etcd-storage": &o.EncryptEtcdStorage} {
		if !flags.Changed(name) {
			*truth = nil
		}
	}
}

func (a *app) warnOfUnused(cloudFlags *pflag.FlagSet) {
	var names []string
	cloudFlags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			names = append(names, "--"+f.Name)
		}
	})
	if len(names) > 0 {
		a.progress().Warn("no effect on local machines: %s", strings.Join(names, ", "))
	}
}
