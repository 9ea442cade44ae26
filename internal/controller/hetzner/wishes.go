package hetzner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/controller"
)

const annotationPrefix = "load-balancer.hetzner.cloud/"

const protocolTCP, protocolHTTP, protocolHTTPS = "tcp", "http", "https"

// wishes are what a Service and the settings ask for.
type wishes struct {
	// These are empty where a balancer keeps what it has.
	name, size, algorithm, rdns4, rdns6 string

	location, zone, privateAddress, subnet, hostname string
	usePrivate, noPublic, noPrivateIngress, noIPv6   bool
	// namesMode says that usePrivate is asked for, and no default.
	namesMode   bool
	dnsName     string
	dnsIPv4Only bool
	selector    labels.Selector

	// port lacks its numbers and certificates.
	port         service
	certificates []string
	// managed is nil unless Hetzner is to issue the certificate.
	managed *managedCertificate
}

type managedCertificate struct {
	name    string
	domains []string
}

// service is one port of a load balancer.
type service struct {
	Protocol string       `json:"protocol"`
	Port     int32        `json:"listen_port"`
	NodePort int32        `json:"destination_port"`
	Proxy    bool         `json:"proxyprotocol"`
	Check    healthCheck  `json:"health_check"`
	HTTP     *httpOptions `json:"http,omitempty"`
}

type healthCheck struct {
	Protocol string     `json:"protocol"`
	Port     int32      `json:"port"`
	Interval int        `json:"interval"`
	Timeout  int        `json:"timeout"`
	Retries  int        `json:"retries"`
	HTTP     *httpCheck `json:"http,omitempty"`
}

type httpCheck struct {
	Domain string   `json:"domain"`
	Path   string   `json:"path"`
	Codes  []string `json:"status_codes"`
	TLS    bool     `json:"tls"`
}

type httpOptions struct {
	Sticky       bool    `json:"sticky_sessions"`
	Cookie       string  `json:"cookie_name"`
	Lifetime     int     `json:"cookie_lifetime"`
	Redirect     bool    `json:"redirect_http"`
	Idle         int     `json:"timeout_idle,omitempty"`
	Certificates []int64 `json:"certificates,omitempty"`
}

func (j *job) readWishes() (w wishes, err error) {
	a := j.Annotations(annotationPrefix)
	text := func(name string) string { return a.Text(name, j.defaults[name]) }
	flag := func(name string, otherwise bool) bool {
		if value, err := strconv.ParseBool(j.defaults[name]); err == nil {
			otherwise = value
		}
		return a.Bool(name, otherwise)
	}
	w = wishes{
		name: text("name"), size: text("type"), algorithm: a.Choice("algorithm-type", j.defaults["algorithm-type"], "round_robin", "least_connections"),
		rdns4: text("ipv4-rdns"), rdns6: text("ipv6-rdns"), location: text("location"), zone: text("network-zone"),
		privateAddress: text("private-ipv4"), subnet: text("private-subnet-ip-range"), hostname: text("hostname"), dnsName: text("external-dns-hostname"),
		usePrivate: flag("use-private-ip", j.cluster.Managed && j.privateNet != nil || flag("disable-public-network", false)), noPublic: flag("disable-public-network", false),
		noPrivateIngress: flag("disable-private-ingress", false), noIPv6: flag("ipv6-disabled", false),
		certificates: controller.SplitList(text("http-certificates")),
	}
	w.namesMode = text("use-private-ip") != ""
	_, w.dnsIPv4Only = a.Lookup("external-dns-hostname-ipv4-only")
	if location, set := a.Lookup("location"); set || j.Service.Annotations[annotationPrefix+"network-zone"] != "" {
		w.location = location
	}
	w.port = service{Protocol: a.Choice("protocol", protocolTCP, protocolTCP, protocolHTTP, protocolHTTPS), Proxy: flag("uses-proxyprotocol", false)}
	w.port.Check = j.readCheck(a, w.port.Protocol)
	options := httpOptions{
		Sticky: flag("http-sticky-sessions", false), Cookie: cmp.Or(text("http-cookie-name"), "HCLBSTICKY"), Lifetime: seconds(a.Duration("http-cookie-lifetime", 5*time.Minute)),
		Redirect: flag("http-redirect-http", false), Idle: seconds(a.Duration("http-timeout-idle", 0)),
	}
	if w.port.Protocol != protocolTCP {
		w.port.HTTP = &options
	}
	managed := managedCertificate{
		cmp.Or(text("http-managed-certificate-name"), "ccm-managed-certificate-"+string(j.Service.UID)), controller.SplitList(text("http-managed-certificate-domains")),
	}
	if a.Choice("certificate-type", "uploaded", "uploaded", "managed") == "managed" {
		w.managed = &managed
	}
	w.selector, err = labels.Parse(text("node-selector"))
	for _, name := range []string{"id", "ipv4", "ipv6"} {
		a.Lookup(name) // Older controllers wrote these.
	}
	if a.WarnOfOthers(); err != nil {
		return w, fmt.Errorf("the annotation node-selector: %w", err)
	}
	return w, j.validate(w)
}

func seconds(d time.Duration) int { return int(d.Seconds()) }

func (j *job) readCheck(a *controller.Annotations, portProtocol string) healthCheck {
	duration := func(name string, otherwise time.Duration) int {
		if value, err := controller.ParseDuration(j.defaults[name]); err == nil {
			otherwise = value
		}
		return seconds(a.Duration(name, otherwise))
	}
	retries, err := strconv.Atoi(j.defaults["health-check-retries"])
	if err != nil {
		retries = 3
	}
	check := healthCheck{Port: int32(a.Int("health-check-port", 0)), Interval: duration("health-check-interval", 15*time.Second), Retries: a.Int("health-check-retries", retries)}
	check.Timeout = duration("health-check-timeout", min(10, time.Duration(check.Interval))*time.Second)
	details := httpCheck{Domain: a.Text("health-check-http-domain", ""), Path: a.Text("health-check-http-path", "/"), Codes: controller.SplitList(a.Text("http-status-codes", "2??,3??"))}
	// As with Hetzner's own controller, a check that has any setting speaks the port's protocol.
	for _, name := range strings.Fields("health-check-port health-check-interval health-check-timeout health-check-retries health-check-http-domain health-check-http-path http-status-codes") {
		if a.Text(name, j.defaults[name]) != "" {
			check.Protocol = portProtocol
		}
	}
	check.Protocol = a.Choice("health-check-protocol", cmp.Or(check.Protocol, protocolTCP), protocolTCP, protocolHTTP, protocolHTTPS)
	if details.TLS = a.Bool("health-check-http-validate-certificate", false) || check.Protocol == protocolHTTPS; check.Protocol != protocolTCP {
		check.Protocol, check.HTTP = protocolHTTP, &details
	} else if details.Path != "/" {
		j.Warn("UnsupportedAnnotation", "The annotation health-check-http-path has no effect on a check over TCP; add health-check-protocol: http")
	}
	return check
}

func (j *job) validate(w wishes) error {
	// A guess at this one could publish what is meant to be private.
	if text := j.Service.Annotations[annotationPrefix+"disable-public-network"]; text != "" {
		if _, err := strconv.ParseBool(text); err != nil {
			return fmt.Errorf("the annotation disable-public-network is %q; write true or false", text)
		}
	}
	switch {
	case j.privateNet == nil && (w.usePrivate || w.noPublic || w.privateAddress+w.subnet != ""):
		return fmt.Errorf("private addresses need a network; name it in %s, or under the Secret's key network", keyNetwork)
	case w.noPublic && !w.usePrivate:
		return errors.New("without its public interface, a load balancer reaches no public address; set use-private-ip to true")
	case w.managed != nil && len(w.managed.domains) == 0:
		return errors.New("a managed certificate needs the annotation http-managed-certificate-domains")
	case w.port.Protocol == protocolHTTPS && w.managed == nil && len(w.certificates) == 0:
		return errors.New("the protocol https needs the annotation http-certificates, or certificate-type: managed")
	}
	if i := slices.IndexFunc(j.Service.Spec.Ports, func(p v1.ServicePort) bool { return p.NodePort == 0 }); i >= 0 {
		return fmt.Errorf("port %d has no node port, to which a load balancer could lead; remove allocateLoadBalancerNodePorts: false", j.Service.Spec.Ports[i].Port)
	}
	return nil
}

func (j *job) name() string {
	return cmp.Or(j.wishes.name, cloudprovider.DefaultLoadBalancerName(j.Service))
}

func isTCP(port v1.ServicePort) bool { return cmp.Or(port.Protocol, v1.ProtocolTCP) == v1.ProtocolTCP }

// impossible returns what the Service asks for, and no load balancer of Hetzner's can do.
func (j *job) impossible() (faults []error) {
	spec := j.Service.Spec
	for _, port := range spec.Ports {
		if !isTCP(port) {
			faults = append(faults, fmt.Errorf("port %d/%s cannot be served, since Hetzner's load balancers carry only TCP; move it to a Service of another type", port.Port, port.Protocol))
		}
	}
	if sources, err := j.SourceRanges(); err != nil || len(sources) > 0 && !slices.Contains(sources, "0.0.0.0/0") {
		faults = append(faults, errors.New("Hetzner cannot filter a load balancer, so the source ranges would admit everyone; remove them, or use disable-public-network"))
	}
	if spec.LoadBalancerIP != "" && !slices.Contains(j.balancer.addresses(), spec.LoadBalancerIP) {
		faults = append(faults, errors.New("Hetzner chooses a load balancer's public address itself; remove loadBalancerIP"))
	}
	return faults
}
