package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

const (
	annotationPrefix = "loadbalancer.openstack.org/"
	idAnnotation     = "load-balancer-id"
	// addressAnnotation is written only by controllers, and so tells their ID from one that a user gave.
	addressAnnotation  = "load-balancer-address"
	keepAnnotation     = "keep-floatingip"
	internalAnnotation = "service.beta.kubernetes.io/openstack-internal-load-balancer"

	providerOVN = "ovn"

	protocolHTTP, protocolTLS = "HTTP", "TERMINATED_HTTPS"
)

// wishes are what a Service and cloud.conf ask for.
type wishes struct {
	networks
	family                         v1.IPFamily
	internal                       bool
	portID, flavor, zone, hostname string
	method, proxy                  string
	forwardedFor, monitors         bool
	monitor                        monitorTiming
	listener                       listenerSettings
	// sources is nil for everyone.
	sources []string
	nodes   []*v1.Node
}

func (j *job) readWishes() (w wishes, err error) {
	d, service, a := j.balancers, j.Service, j.Annotations(annotationPrefix)
	for _, name := range []string{idAnnotation, addressAnnotation} {
		a.Lookup(name)
	}
	a.Bool(keepAnnotation, false)
	isLocal := service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
	w = wishes{
		networks: readNetworks(func(key string) string { return a.Text(key, "") }).or(d.networks), family: v1.IPv4Protocol,
		portID: a.Text("port-id", ""), flavor: a.Text("flavor-id", d.flavor), zone: a.Text("availability-zone", d.zone), hostname: a.Text("hostname", ""),
		method: a.Choice("lb-method", d.method, "ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"),
		proxy:  map[string]string{"true": "PROXY", "v1": "PROXY", "v2": "PROXYV2"}[a.Choice("proxy-protocol", "false", "true", "false", "v1", "v2")],
		// Without a monitor, a local Service would get clients on nodes that have no pod of it.
		forwardedFor: a.Bool("x-forwarded-for", false), monitors: a.Bool("enable-health-monitor", d.monitors || isLocal),
		monitor: monitorTiming{
			Delay: a.Int("health-monitor-delay", d.monitor.Delay), Timeout: a.Int("health-monitor-timeout", d.monitor.Timeout),
			Retries: a.Int("health-monitor-max-retries", d.monitor.Retries), RetriesDown: a.Int("health-monitor-max-retries-down", d.monitor.RetriesDown),
		},
		listener: listenerSettings{
			Limit: a.Int("connection-limit", -1), ClientTimeout: a.Int("timeout-client-data", 50000), MemberTimeout: a.Int("timeout-member-data", 50000),
			ConnectTimeout: a.Int("timeout-member-connect", 5000), InspectTimeout: new(a.Int("timeout-tcp-inspect", 0)), TLSRef: a.Text("default-tls-container-ref", d.tlsRef),
		},
		nodes: selectNodes(j.Nodes, a.Text("node-selector", d.nodeSelector)),
	}
	if len(service.Spec.IPFamilies) > 0 {
		w.family = service.Spec.IPFamilies[0]
	}
	className := a.Text("class", "")
	a.WarnOfOthers()
	if class, known := j.classes[className]; known {
		w.networks = class.or(w.networks)
	} else if className != "" {
		return w, fmt.Errorf("cloud.conf has no [%s %q]; %s", inClass, className, rest.Offer(className, slices.Collect(maps.Keys(j.classes))))
	}
	// A guess at this one could publish what is meant to be private.
	text := service.Annotations[internalAnnotation]
	if w.internal, err = strconv.ParseBool(cmp.Or(strings.TrimSpace(text), "false")); err != nil {
		return w, fmt.Errorf("the annotation %s is %q; write true or false", internalAnnotation, text)
	}
	w.internal = w.internal || d.internal || w.family == v1.IPv6Protocol
	if w.forwardedFor && w.proxy != "" {
		return w, errors.New("the annotations proxy-protocol and x-forwarded-for exclude each other; remove one")
	}
	if len(w.nodes) == 0 && len(j.Nodes) > 0 {
		j.Warn("NoMatchingNodes", "No node has the labels of the node selector, so the load balancer has no members")
	}
	all, err := j.SourceRanges()
	w.sources = those(all, func(source string) bool { return controller.FamilyOf(source) == w.family })
	if len(all) > 0 && len(w.sources) == 0 {
		return w, fmt.Errorf("the load balancer has an %s address, and none of the source ranges is of that family; add one", w.family)
	}
	if slices.ContainsFunc(w.sources, func(source string) bool { return netip.MustParsePrefix(source).Bits() == 0 }) {
		w.sources = nil
	}
	return w, err
}

// selectNodes takes key=value and key, with commas.
func selectNodes(nodes []*v1.Node, selector string) []*v1.Node {
	for _, term := range controller.SplitList(selector) {
		key, value, _ := strings.Cut(term, "=")
		nodes = those(nodes, func(node *v1.Node) bool {
			have, has := node.Labels[strings.TrimSpace(key)]
			return has && (value == "" || have == strings.TrimSpace(value))
		})
	}
	return nodes
}

// fitProvider refuses what OVN cannot do, and chooses the method.
func (j *job) fitProvider(provider string) error {
	w := &j.wishes
	if j.ovn = provider == providerOVN; !j.ovn {
		j.method = cmp.Or(w.method, "ROUND_ROBIN")
		return nil
	}
	if w.proxy != "" || w.forwardedFor || w.listener.TLSRef != "" {
		return errors.New("Octavia's provider ovn only forwards packets; remove proxy-protocol, x-forwarded-for and default-tls-container-ref, or use amphora")
	}
	for _, name := range strings.Fields("timeout-client-data timeout-member-data timeout-member-connect timeout-tcp-inspect connection-limit flavor-id availability-zone") {
		if j.Service.Annotations[annotationPrefix+name] != "" {
			j.Warn("UnsupportedAnnotation", "The annotation %s%s has no effect with Octavia's provider ovn", annotationPrefix, name)
		}
	}
	w.flavor, w.zone, w.listener = "", "", listenerSettings{Limit: -1}
	switch {
	case j.Service.Spec.SessionAffinity == v1.ServiceAffinityClientIP || w.method == "SOURCE_IP":
		j.method = "SOURCE_IP"
	default:
		if w.method != "" && w.method != "SOURCE_IP_PORT" {
			j.Warn("UnsupportedMethod", "Octavia's provider ovn lacks the method %s, so SOURCE_IP_PORT is used", w.method)
		}
		j.method = "SOURCE_IP_PORT"
	}
	if w.sources != nil && j.balancers.neverSecure {
		return errors.New("with Octavia's provider ovn, only security groups can enforce source ranges; remove them, or manage-security-groups=false from cloud.conf")
	}
	return nil
}

// portWishes are those for one of the Service's ports.
type portWishes struct {
	protocol, poolProtocol string
	settings               listenerSettings
	// monitorType is empty for none.
	monitorType string
	monitorPort *int32
}

func (j *job) wishesFor(port v1.ServicePort) portWishes {
	w, transport := j.wishes, string(cmp.Or(port.Protocol, v1.ProtocolTCP))
	p := portWishes{protocol: transport, poolProtocol: transport, settings: listenerSettings{Limit: w.listener.Limit}}
	if transport == string(v1.ProtocolTCP) {
		switch p.settings = w.listener; {
		case w.listener.TLSRef != "":
			p.protocol, p.poolProtocol = protocolTLS, protocolHTTP
		case w.forwardedFor:
			p.protocol, p.poolProtocol = protocolHTTP, protocolHTTP
		}
		if p.poolProtocol = cmp.Or(w.proxy, p.poolProtocol); w.forwardedFor {
			p.settings.Headers = map[string]string{forwardedFor: "true"}
		}
	}
	if !j.ovn {
		p.settings.Sources = w.sources
	}
	switch check := j.Service.Spec.HealthCheckNodePort; {
	case !w.monitors:
	case check != 0 && !j.ovn:
		p.monitorType, p.monitorPort = protocolHTTP, &check
	case transport == string(v1.ProtocolUDP):
		p.monitorType = "UDP-CONNECT"
	default:
		p.monitorType = transport
	}
	return p
}

const forwardedFor = "X-Forwarded-For"
