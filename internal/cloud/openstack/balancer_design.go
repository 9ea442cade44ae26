package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Octavia is what the cloud's load balancers can do.
type Octavia struct {
	// Minor is the N of the newest version 2.N, or -1 if the cloud does not tell.
	Minor int
	// Providers is empty if the cloud does not tell.
	Providers []string
	// Flavors are looked up only if the spec names one.
	Flavors []Named
}

// The minor versions of Octavia that brought a feature.
const (
	octaviaTimeouts     = 1
	octaviaFlavors      = 6
	octaviaAllowedCIDRs = 12
)

func (o *Octavia) has(minor int) bool { return o.Minor < 0 || o.Minor >= minor }

const (
	// portBalancedAPI is where the load balancer listens.
	portBalancedAPI = 443
	// idleLimit outlasts a quiet watch, which the API server ends within an hour.
	idleLimit = 65 * time.Minute

	providerAmphora = "amphora"
	providerOVN     = "ovn"
	withoutBalancer = "remove spec.api.loadBalancer (--api-loadbalancer-type=\"\")"
)

func (c *cluster) wantsBalancer() bool { return c.Config.Cluster.Spec.API.LoadBalancer != nil }

var octaviaVersionPath = regexp.MustCompile(`v2(\.0)?/$`)

func (c *cluster) lookUpOctavia(ctx context.Context) (*Octavia, error) {
	untold := func(err error) bool { return rest.IsRefusal(err) && !plan.IsTransient(err) }
	facts := &Octavia{Minor: -1}
	root := *c.octavia
	root.Endpoint = octaviaVersionPath.ReplaceAllString(root.Endpoint, "")
	versions, err := rest.List[struct{ ID string }](ctx, &root, "", "versions", nil)
	if err != nil && !untold(err) {
		return nil, err
	}
	for _, version := range versions {
		if minor, err := strconv.Atoi(strings.TrimPrefix(version.ID, "v2.")); err == nil {
			facts.Minor = max(facts.Minor, minor)
		}
	}
	providers, err := rest.List[struct{ Name string }](ctx, c.octavia, "lbaas/providers", "providers", nil)
	if err != nil && !untold(err) {
		return nil, err
	}
	for _, provider := range providers {
		facts.Providers = append(facts.Providers, provider.Name)
	}
	if c.Config.Cluster.Spec.CloudConfig.OpenStack.LoadBalancer.FlavorID != "" && facts.has(octaviaFlavors) {
		if facts.Flavors, err = rest.List[Named](ctx, c.octavia, "lbaas/flavors", "flavors", nil); err != nil {
			return nil, err
		}
	}
	return facts, nil
}

// providerFamily gives one name to the aliases of the amphora provider, which clouds rename when they upgrade.
func providerFamily(name string) string {
	if name == "octavia" || strings.HasPrefix(name, providerAmphora) {
		return providerAmphora
	}
	return name
}

// chooseProvider returns the provider to ask for. It avoids leaving the choice to the
// cloud, since the listener and the security groups depend on it.
func (d *design) chooseProvider(offered []string) string {
	wanted := d.openStackSpec().LoadBalancer.OctaviaProvider()
	if o, exists := d.existing(kindBalancer, apiKey); exists && wanted == "" {
		wanted = o.Fields.String(fieldProvider)
	}
	if len(offered) == 0 || slices.Contains(offered, wanted) {
		return wanted
	}
	offered = slices.Sorted(slices.Values(offered))
	if i := slices.IndexFunc(offered, func(name string) bool { return providerFamily(name) == providerFamily(cmp.Or(wanted, providerAmphora)) }); i >= 0 {
		return offered[i]
	}
	// With kOps, "octavia" means any.
	if wanted != "" && wanted != "octavia" {
		d.fail(rest.NoSuch(settingBalancer+".provider", "load balancer provider", wanted, offered))
	}
	return offered[0]
}

func (d *design) addBalancer(controlPlane []member) {
	octavia := d.facts.Network.Octavia
	if octavia == nil {
		d.fail(errors.New("spec.api.loadBalancer: this cloud has no Octavia (load-balancer) in its catalog; " + withoutBalancer))
		return
	}
	provider := d.chooseProvider(octavia.Providers)
	subnet := d.balancerSubnet(controlPlane[0].Subnet)
	balancer := plan.Resource{
		Key:    plan.Key{Kind: kindBalancer, Name: apiKey},
		Fields: plan.Fields{fieldSubnet: d.subnetID(subnet)},
		Inputs: plan.Fields{fieldProvider: provider},
	}
	port, address := ref(kindVIP, apiKey), addressRef(kindVIP, apiKey)
	if provider == providerOVN {
		// It takes no port but the one that it makes.
		port, address = plan.Ref{Key: balancer.Key, Attr: kindPort}, addressRef(kindBalancer, apiKey)
		balancer.Needs = d.wayOut(subnet)
	} else {
		// The port is the cluster's own, so that the address outlives a balancer that has to be replaced.
		d.add(plan.Resource{Key: port.Key, Fields: plan.Fields{fieldSubnet: d.subnetID(subnet)}, Inputs: plan.Fields{fieldNetwork: d.networkID()}})
		balancer.Fields[kindPort] = port
	}
	if provider != "" {
		balancer.Fields[fieldProvider] = providerFamily(provider)
	}
	if flavor := d.chooseBalancerFlavor(octavia, provider); flavor != "" {
		balancer.Fields[fieldBalancerFlavor] = flavor
	}
	d.add(balancer)
	d.addListener(octavia, provider)
	d.addPool(controlPlane, provider)

	// Connections and health checks come from addresses that the balancer takes in these subnets.
	sources := []netip.Prefix{d.network.subnets[subnet].CIDR}
	for _, m := range controlPlane {
		current, _ := d.existing(kindPort, m.Name)
		sources = append(sources, d.network.subnets[m.Subnet].CIDR, d.subnetByID(current.Attrs[attrSubnet]).CIDR)
	}
	d.allowRanges(groupControlPlane, tcp(nodeapi.PortAPI), slices.DeleteFunc(sources, func(p netip.Prefix) bool { return !p.IsValid() }))

	if d.Config.Cluster.Spec.API.LoadBalancer.Type != spec.LoadBalancerInternal {
		if d.openStackSpec().FloatingNetwork() == "" {
			d.fail(fmt.Errorf("a public load balancer needs an external network; make spec.api.loadBalancer.type Internal, or set %s.externalNetwork (--os-ext-net); %s",
				settingRouter, d.offerExternalNetworks()))
		}
		address = d.addFloatingIP(apiKey, port, subnet, d.floatingNetwork(), balancer.Key)
	}
	d.network.apiAddresses = []plan.Ref{address}
}

// balancerSubnet keeps a balancer where it is, for as long as the spec has that subnet.
func (d *design) balancerSubnet(otherwise string) string {
	vip, exists := d.existing(kindBalancer, apiKey)
	if !exists {
		vip, exists = d.existing(kindVIP, apiKey)
	}
	for _, subnet := range d.Config.Cluster.Spec.Subnets {
		own, _ := d.existing(kindSubnet, subnet.Name)
		if exists && cmp.Or(d.network.subnets[subnet.Name].ID, own.ID) == vip.Fields.String(fieldSubnet) {
			return subnet.Name
		}
	}
	return otherwise
}

func (d *design) chooseBalancerFlavor(octavia *Octavia, provider string) string {
	const setting = settingBalancer + ".flavorID"
	wanted := d.openStackSpec().LoadBalancer.FlavorID
	if o, _ := d.existing(kindBalancer, apiKey); wanted == "" || wanted == o.Fields.String(fieldBalancerFlavor) {
		return wanted
	}
	if provider == providerOVN || !octavia.has(octaviaFlavors) {
		d.fail(fmt.Errorf("%s: flavors take Octavia 2.%d or later, and a provider other than ovn; remove the setting", setting, octaviaFlavors))
		return ""
	}
	return choose(d, setting, "load balancer flavor", wanted, octavia.Flavors).ID
}

func (d *design) addListener(octavia *Octavia, provider string) {
	access := spec.AccessRanges(d.Config.Cluster.Spec.KubernetesAPIAccess)
	var allowed []string
	for _, source := range access {
		if source.Addr().Is4() {
			allowed = append(allowed, source.String())
		} else if source.Bits() > 0 {
			d.warn("spec.kubernetesApiAccess: %s has no effect, as the API's load balancer has only an IPv4 address", source)
		}
	}
	// To Octavia an empty list means everybody, so nobody is a listener that is off.
	fields := plan.Fields{kindBalancer: ref(kindBalancer, apiKey), kindPort: portBalancedAPI, fieldEnabled: len(allowed) > 0}
	switch {
	case provider == providerOVN:
		// It keeps the client's address, so the servers' own group decides.
		d.allowRanges(groupControlPlane, tcp(nodeapi.PortAPI), access)
	case len(allowed) == 0:
	case octavia.has(octaviaAllowedCIDRs):
		fields[fieldAllowed] = allowed
	case !slices.Contains(allowed, "0.0.0.0/0"):
		d.fail(fmt.Errorf("spec.kubernetesApiAccess: this cloud's Octavia is version 2.%d, and only 2.%d and later can limit who connects; admit 0.0.0.0/0, or %s",
			octavia.Minor, octaviaAllowedCIDRs, withoutBalancer))
	}
	if provider != providerOVN && octavia.has(octaviaTimeouts) {
		fields[fieldIdleLimit] = int(idleLimit / time.Second)
	}
	d.add(plan.Resource{Key: plan.Key{Kind: kindListener, Name: apiKey}, Fields: fields})
}

func (d *design) addPool(controlPlane []member, provider string) {
	settings := d.openStackSpec()
	settings.LoadBalancer.Provider = provider
	algorithm := settings.LoadBalancer.Algorithm()
	if provider == providerOVN && !strings.HasPrefix(algorithm, "SOURCE_IP") {
		d.warn("%s.method: the provider ovn has no %s, so the API's load balancer uses SOURCE_IP_PORT", settingBalancer, algorithm)
		algorithm = "SOURCE_IP_PORT"
	}
	var addresses []any
	var names []string
	inputs := plan.Fields{}
	for _, m := range controlPlane {
		addresses, names = append(addresses, addressRef(kindPort, m.Name)), append(names, m.Name)
		inputs[attrAddress+"/"+m.Name] = addressRef(kindPort, m.Name)
		inputs[fieldSubnet+"/"+m.Name] = plan.Ref{Key: ref(kindPort, m.Name).Key, Attr: attrSubnet}
	}
	inputs[fieldMembers] = names
	d.add(plan.Resource{
		Key:    plan.Key{Kind: kindPool, Name: apiKey},
		Fields: plan.Fields{kindListener: ref(kindListener, apiKey), fieldAlgorithm: algorithm, fieldMembers: addresses},
		Inputs: inputs,
	})

	// An API server accepts connections well before it can answer them.
	check := "HTTPS"
	if providerFamily(provider) != providerAmphora {
		check = "TCP"
	}
	delay, timeout, retries := settings.Monitor.Timing()
	d.add(plan.Resource{
		Key:    plan.Key{Kind: kindMonitor, Name: apiKey},
		Fields: plan.Fields{kindPool: ref(kindPool, apiKey), fieldCheck: check, fieldDelay: delay, fieldTimeout: timeout, fieldRetries: retries},
	})
}
