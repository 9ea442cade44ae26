package lifecycle

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/kubeconfig"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/wait"
)

// DefaultAdminLifetime is how long an administrator's credential is valid, unless the user says otherwise.
const DefaultAdminLifetime = 18 * time.Hour

// KubeconfigOptions say which context to write, and where.
type KubeconfigOptions struct {
	// Path is empty for the file that kubectl would change.
	Path string
	// Admin is the lifetime of a new credential. At zero, one is issued only if the
	// context has none, or one of Slipway's that is near its end.
	Admin time.Duration
	// Server, if set, is the API's URL. Otherwise a live API server is chosen.
	Server string
	// Internal prefers the addresses that the hosts use among themselves.
	Internal bool
	// User, if set, names credentials that the file has already.
	User string
	// onlyIfBuilt fails with cloud.ErrNotBuilt, where the API has no address yet.
	onlyIfBuilt bool
}

// Context is a kubeconfig context that was written.
type Context struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Server string `json:"server"`
}

// ExportKubeconfig merges a cluster's context into a kubeconfig, and selects it. It needs no SSH.
func (o Operator) ExportKubeconfig(ctx context.Context, name string, options KubeconfigOptions) (*Context, error) {
	ctx, r, err := o.openExisting(ctx, name, "")
	if err != nil {
		return nil, err
	}
	defer r.close()
	if !r.entry.Status.Started && !r.onFleet() {
		return nil, r.notStarted()
	}
	return r.exportKubeconfig(ctx, options)
}

func (r *run) exportKubeconfig(ctx context.Context, options KubeconfigOptions) (*Context, error) {
	file, err := kubeconfig.Open(options.Path)
	if err != nil {
		return nil, err
	}
	authority := r.entry.Keys.Bundle(pki.KubernetesCA)
	moved := file.Claim(r.name, authority)
	server := apiServer{url: options.Server}
	switch {
	case server.url != "":
	case r.onFleet():
		server, err = r.chooseFleetServer(ctx, file.Server(r.name), options)
	default:
		server, err = r.chooseServer(ctx, file.Server(r.name), options.Internal)
	}
	if err != nil {
		return nil, err
	}
	entry := kubeconfig.Context{Name: r.name, Server: server.url, ServerName: server.name, Authority: authority, User: options.User}
	if certificate, has := file.Credential(r.name); options.User == "" && (options.Admin > 0 || !has || r.nearItsEnd(certificate)) {
		pair, err := r.entry.Keys.Issue(pki.Admin(adminPrefix+userName()), time.Now(), cmp.Or(options.Admin, DefaultAdminLifetime))
		if err != nil {
			return nil, err
		}
		entry.Certificate, entry.Key = pair.Certificate, pair.Key
	}
	if err := file.Select(entry); err != nil {
		return nil, err
	}
	if moved != "" {
		r.Display.Warn("%s had a context %s of another cluster; it is now called %s", file.Path, r.name, moved)
	}
	return &Context{Name: r.name, File: file.Path, Server: server.url}, nil
}

const adminPrefix = "slipway:user:"

// userName shows in the API's audit log.
func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "admin"
}

// nearItsEnd is false for any credential that the user brought.
func (r *run) nearItsEnd(certificatePEM string) bool {
	certificate, err := pki.ParseCertificate(certificatePEM)
	if err != nil || !strings.HasPrefix(certificate.Subject.CommonName, adminPrefix) {
		return false
	}
	return r.entry.Keys.Check(certificatePEM, pki.Admin(certificate.Subject.CommonName), time.Now()) != nil
}

// apiServer is a way to the API. name is what its certificate is checked for, if not for the URL's host.
type apiServer struct{ url, name string }

// apiServers returns the ways to the API that may work from this computer, the likeliest first.
func (r *run) apiServers(internal bool) ([]apiServer, error) {
	if r.local != nil {
		address, err := r.local.APIAddress()
		return []apiServer{{url: "https://" + address}}, err
	}
	var outside, inside []apiServer
	at := func(host string) string { return "https://" + net.JoinHostPort(host, strconv.Itoa(nodeapi.PortAPI)) }
	for _, member := range r.entry.Status.Members {
		m := member.Machine
		if !member.Started || !m.Has(spec.RoleControlPlane) {
			continue
		}
		inside = append(inside, apiServer{url: at(m.PeerAddress.String())})
		if member.Reached == m.PeerAddress.String() {
			outside = append(outside, inside[len(inside)-1])
		} else if member.Reached != "" {
			outside = append(outside, apiServer{url: at(member.Reached), name: "kubernetes"})
		}
	}
	if internal {
		return inside, nil
	}
	if r.onCloud && r.balancer() != "" {
		return r.cloudAPIServers(), nil
	}
	if balancer := r.balancer(); balancer != "" {
		outside = slices.Insert(outside, 0, apiServer{url: "https://" + balancer})
	}
	for _, server := range inside {
		if !slices.Contains(outside, server) {
			outside = append(outside, server)
		}
	}
	return outside, nil
}

// balancer returns the host:port that the spec or the cloud gives the API, or "".
func (r *run) balancer() string {
	return cmp.Or(r.runningSpec().API.Endpoint, r.entry.Status.Cloud.Endpoint)
}

// chooseServer takes the first server that is ready. Unless the spec names a load
// balancer, it starts with the current one.
func (r *run) chooseServer(ctx context.Context, current string, internal bool) (apiServer, error) {
	servers, err := r.apiServers(internal)
	if err != nil {
		return apiServer{}, err
	}
	switch i := slices.IndexFunc(servers, func(s apiServer) bool { return s.url == current }); {
	case i >= 0 && r.balancer() == "":
		servers = slices.Concat(servers[i:], servers[:i])
	case i < 0 && current != "" && !internal:
		// A tunnel or a load balancer that the user set up.
		servers = slices.Insert(servers, 0, apiServer{url: current, name: "kubernetes"})
	}
	const limit, stagger = 5 * time.Second, 300 * time.Millisecond
	probeCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	ready := make(chan *apiServer, len(servers))
	for i, server := range servers {
		go func() {
			if wait.Sleep(probeCtx, time.Duration(i)*stagger) && r.isReady(probeCtx, server) {
				ready <- &server
			} else {
				ready <- nil
			}
		}()
	}
	for range servers {
		if server := <-ready; server != nil {
			return *server, nil
		}
	}
	if ctx.Err() != nil {
		return apiServer{}, context.Cause(ctx)
	}
	if r.onCloud {
		r.Display.Warn("%s does not answer this computer, so the kubeconfig names it untested; check that spec.kubernetesApiAccess admits this computer", servers[0].url)
		return servers[0], nil
	}
	r.Display.Warn("no API server answers this computer, so the kubeconfig names %s untested. If only SSH reaches the hosts, run "+
		"`ssh -L %[2]d:127.0.0.1:%[2]d CONTROL-PLANE-HOST`, then `slipway export kubeconfig --name %[3]s --api-server https://127.0.0.1:%[2]d`",
		servers[0].url, nodeapi.PortAPI, r.name)
	return servers[0], nil
}

func (r *run) isReady(ctx context.Context, server apiServer) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.entry.Keys.Bundle(pki.KubernetesCA)))
	transport := &http.Transport{
		// As kubectl will.
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: server.name, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}
	return kubeapi.New(&http.Client{Transport: transport}, server.url).Get(ctx, "/readyz", nil) == nil
}
