package kops

import (
	"slices"
	"strings"
)

// Command is one of kOps's, whether or not Slipway has it.
type Command struct {
	// Path is the words after kops, and Aliases stand for the last one.
	Path    string
	Aliases []string
	// Instead says what to do if Slipway lacks the command.
	Instead string
	Flags   []Flag
}

// Flag is one of kOps's, whether or not Slipway has it.
type Flag struct {
	Name, Shorthand string
	// Bare is the value of a flag that needs none, and else empty.
	Bare string
	// Usual is a value that asks for what Slipway does anyway.
	Usual string
	// Harmless says that a command does what was meant without the flag.
	Harmless bool
	Reason   string
}

// flags reads names of the form name[/shorthand][=usual value]. Without = a flag is a switch.
func flags(harmless bool, reason, names string) (list []Flag) {
	for word := range strings.FieldsSeq(names) {
		f := Flag{Harmless: harmless, Reason: reason}
		name, usual, takesValue := strings.Cut(word, "=")
		f.Name, f.Shorthand, _ = strings.Cut(name, "/")
		if f.Usual = usual; !takesValue {
			f.Bare, f.Usual = "true", "false"
		} else if usual == "true" {
			f.Bare = usual
		}
		list = append(list, f)
	}
	return list
}

func harmless(reason, names string) []Flag { return flags(true, reason, names) }
func lacking(reason, names string) []Flag  { return flags(false, reason, names) }

func command(path, instead string, groups ...[]Flag) Command {
	names := strings.Split(path, "|")
	return Command{Path: names[0], Aliases: names[1:], Instead: instead, Flags: slices.Concat(groups...)}
}

const (
	leaveOut = "leave it out"
	noKeys   = "Slipway makes and renews its own keys; `slipway get certificates` lists them"
)

var (
	access = harmless("Slipway reaches the API by itself, with credentials from the state store", "api-server= use-kubeconfig")
)

// Commands returns kOps's commands, each after its parent, with the flags that Slipway may lack.
// The first has an empty path, and holds the flags of every command.
func Commands() []Command {
	return []Command{
		command("", "",
			harmless("progress always goes to standard error; -v shows more", "logtostderr alsologtostderr alsologtostderrthreshold= stderrthreshold= legacy_stderr_threshold_behavior"),
			lacking("Slipway reads no such file; use --state or KOPS_STATE_STORE", "config=")),
		command("create cluster", "",
			lacking("this release supports IPv4 only", "ipv6"),
			lacking("Slipway does not run on Google Cloud", "project= gce-service-account="),
			lacking("Slipway does not install Karpenter", "instance-manager=cloudgroups"),
			lacking("the runtime is always containerd", "container-runtime=containerd"),
			lacking("the API's balancer is always a network load balancer", "api-loadbalancer-class=network")),
		command("create keypair", noKeys),
		command("create secret ciliumpassword", "this release does not install Cilium"),
		command("create secret dockerconfig", "give pods an imagePullSecret"),
		command("create secret encryptionconfig", "Secrets are always encrypted at rest, with a key that Slipway makes"),
		command("delete cluster", "",
			harmless("each wait has a deadline of its own", "count= interval= wait="),
			lacking("Slipway deletes nothing by its name alone; for a cluster on AWS whose state is lost, give --cluster-id", "external")),
		command("delete instance", "", access, harmless("a new server takes the place and the name of the old one", "surge=true")),
		command("delete secret", "Slipway stores no secrets by name; for an SSH key, use `slipway delete sshpublickey`"),
		command("describe", "use `slipway get`"),
		command("set", "use `slipway edit cluster --set`"), command("unset", "use `slipway edit cluster --unset`"),
		command("distrust", noKeys), command("promote", noKeys), command("trust", noKeys),
		command("export kubeconfig", "", lacking("there is no plugin; run `slipway export kubeconfig --admin` when the credential has expired", "auth-plugin")),
		command("get instances", "", access),
		command("get keypairs|keypair", noKeys),
		command("get secrets|secret", "Slipway stores no secrets by name; `slipway export kubeconfig --admin` gives access"),
		command("reconcile cluster", "", access),
		command("rolling-update cluster", "", access,
			harmless("Slipway waits until a new bastion answers", "bastion-interval="),
			harmless("Slipway makes the credential that it needs", "admin=")),
		command("toolbox addons", "`slipway update cluster` applies Slipway's add-ons, and kubectl any others"),
		command("toolbox clusterapi", "Slipway does not use Cluster API"),
		command("toolbox dump", "", harmless("the dump is a folder, with all that Slipway can collect", "cloud-resources=true output/o=")),
		command("toolbox enroll", "add the host to spec.hosts with `slipway edit instancegroup`, then run `slipway update cluster`"),
		command("toolbox instance-selector", "write the machine types into the instance group"),
		command("update cluster", "", access,
			harmless("Slipway updates the control plane before the nodes", "ignore-kubelet-version-skew"),
			harmless("store a key with `slipway create sshpublickey`", "ssh-public-key="),
			lacking("Slipway makes the whole cluster match its spec", "lifecycle-overrides= phase=")),
		command("upgrade cluster", "", harmless("default versions come with each release of Slipway", "channel=")),
		command("validate cluster", "", access, harmless("Slipway reaches the API by itself, with credentials from the state store", "kubeconfig=")),
		command("version", "", harmless("`slipway get clusters` shows each cluster's version of Kubernetes", "server")),
	}
}

// otherSpellings are the further names that kOps takes for flags, by command.
var otherSpellings = map[string]map[string]string{
	"create cluster": {"vpc": "network-id", "network": "network-id", "os-network": "network-id", "override": "set", "master-public-name": "api-public-name"},
	"rolling-update cluster": {
		"ig": "instance-group", "instance-groups": "instance-group",
		"role": "instance-group-roles", "roles": "instance-group-roles", "instance-group-role": "instance-group-roles",
	},
}

// FlagName returns the usual name of one of the command's flags.
func (c Command) FlagName(name string) string {
	if usual, ok := otherSpellings[c.Path][name]; ok {
		return usual
	}
	if rest, ok := strings.CutPrefix(name, "master-"); ok && c.Path == "create cluster" {
		return "control-plane-" + rest
	}
	return name
}
