package nodeconfig

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

// KubeletClient is the user as which API servers call kubelets.
const KubeletClient = "kube-apiserver-kubelet-client"

const frontProxyClient = "front-proxy-client"

// apiServerProfile returns what the serving certificate of a machine's API server says.
func (b *builder) apiServerProfile() pki.Profile {
	profile := pki.Profile{
		CA: pki.KubernetesCA, CommonName: "kube-apiserver", Server: true,
		Addresses: []netip.Addr{loopback, serviceAddress(b.Spec, 1), b.machine.Address, b.machine.PeerAddress},
		DNSNames: []string{
			b.machine.Name, "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc",
			"kubernetes.default.svc." + b.Spec.ClusterDNSDomain,
		},
	}
	if public := b.machine.Server.PublicAddress; public.IsValid() {
		profile.Addresses = append(profile.Addresses, public)
	}
	for _, name := range slices.Concat(b.Spec.CertificateNames(), b.APINames) {
		if address, err := netip.ParseAddr(name); err == nil {
			profile.Addresses = append(profile.Addresses, address)
		} else {
			profile.DNSNames = append(profile.DNSNames, name)
		}
	}
	return profile
}

func (b *builder) apiServer() {
	serving := b.certificate(nodeapi.APIServerCertificate, b.apiServerProfile())
	toEtcd := b.certificate(nodeapi.APIServerEtcdCertificate, pki.Profile{CA: pki.EtcdCA, CommonName: "kube-apiserver", Client: true})
	toKubelet := b.user("kube-apiserver-kubelet-client", KubeletClient)
	asProxy := b.certificate(frontProxyClient, pki.Profile{CA: pki.FrontProxyCA, CommonName: frontProxyClient, Client: true})

	options := flags{
		"advertise-address":          b.machine.Address,
		"secure-port":                nodeapi.PortAPI,
		"tls-cert-file":              serving.certificate,
		"tls-private-key-file":       serving.key,
		"client-ca-file":             serving.bundle,
		"authentication-config":      b.authenticationConfig(),
		"authorization-mode":         "Node,RBAC",
		"allow-privileged":           true,
		"profiling":                  false,
		"service-cluster-ip-range":   b.Spec.ServiceClusterIPRange,
		"encryption-provider-config": b.encryptionConfig(),

		"etcd-servers":  b.etcdServers(),
		"etcd-cafile":   toEtcd.bundle,
		"etcd-certfile": toEtcd.certificate,
		"etcd-keyfile":  toEtcd.key,

		"kubelet-client-certificate":      toKubelet.certificate,
		"kubelet-client-key":              toKubelet.key,
		"kubelet-certificate-authority":   toKubelet.bundle,
		"kubelet-preferred-address-types": "InternalIP",

		"service-account-issuer":           "https://kubernetes.default.svc." + b.Spec.ClusterDNSDomain,
		"service-account-signing-key-file": b.tokenSigningKey(),
		"service-account-key-file": b.file(path.Join(nodeapi.PKIDir, "service-account-trusted.key"), 0o600,
			strings.Join(b.Keys.ServiceAccount, "")),

		"proxy-client-cert-file":             asProxy.certificate,
		"proxy-client-key-file":              asProxy.key,
		"requestheader-client-ca-file":       asProxy.bundle,
		"requestheader-allowed-names":        frontProxyClient,
		"requestheader-username-headers":     "X-Remote-User",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",

		// Without it, open watches hold up every shutdown for a minute.
		"shutdown-watch-termination-grace-period": "2s",
	}
	serviceLines := b.apiServerSettings(options)
	after := []string{UnitFirewall}
	if b.machine.Has(spec.RoleEtcd) {
		after = append(after, UnitEtcd)
	}
	b.service(service{
		Unit:         nodeapi.Unit{Name: UnitAPIServer, Health: httpsURL(loopback, nodeapi.PortAPI) + "/readyz"},
		description:  "Kubernetes API server",
		after:        after,
		unitLines:    b.gate(nodeapi.APIGatePath),
		command:      options.command(b.program(assets.KubeAPIServer)),
		serviceLines: append(serviceLines, "LimitNOFILE=1048576", b.apiServerRuntimeLimit()),
	})
	if b.pull != nil {
		// The load balancer's name may come late, and the server reads this file again by itself.
		unit := &b.config.Units[len(b.config.Units)-1]
		unit.Reads = slices.DeleteFunc(unit.Reads, func(file string) bool { return file == serving.certificate })
	}
}

// authenticationConfig lets callers without a credential ask for health and nothing else.
func (b *builder) authenticationConfig() string {
	version := "v1"
	if spec.Minor(b.Spec.KubernetesVersion) < 34 {
		version = "v1beta1"
	}
	return b.jsonFile("authentication.json", object{
		"apiVersion": "apiserver.config.k8s.io/" + version,
		"kind":       "AuthenticationConfiguration",
		"jwt":        b.tokenIssuers(),
		"anonymous": object{
			"enabled":    true,
			"conditions": []object{{"path": "/healthz"}, {"path": "/livez"}, {"path": "/readyz"}},
		},
	})
}

func (b *builder) encryptionConfig() string {
	return b.jsonFile("encryption.json", object{
		"apiVersion": "apiserver.config.k8s.io/v1",
		"kind":       "EncryptionConfiguration",
		"resources": []object{{
			"resources": []string{"secrets"},
			"providers": []object{{"secretbox": object{"keys": b.Keys.Encryption}}},
		}},
	})
}

func (b *builder) tokenSigningKey() string {
	return b.file(path.Join(nodeapi.PKIDir, "service-account.key"), 0o600, b.Keys.ServiceAccount[0])
}

func (b *builder) controllers() {
	manager, scheduler := b.Spec.KubeControllerManager, b.Spec.KubeScheduler
	signer := b.Keys.Signer(pki.KubernetesCA)
	b.controller(UnitControllerManager, "Kubernetes controller manager", nodeapi.PortControllerManager, flags{
		"cluster-name":                     b.Name,
		"allocate-node-cidrs":              true,
		"cluster-cidr":                     b.Spec.PodCIDR,
		"service-cluster-ip-range":         b.Spec.ServiceClusterIPRange,
		"root-ca-file":                     b.bundle(pki.KubernetesCA),
		"cluster-signing-cert-file":        b.file(path.Join(nodeapi.PKIDir, "kubernetes-ca-signer.crt"), 0o644, signer.Certificate),
		"cluster-signing-key-file":         b.file(path.Join(nodeapi.PKIDir, "kubernetes-ca-signer.key"), 0o600, signer.Key),
		"service-account-private-key-file": b.tokenSigningKey(),
		"use-service-account-credentials":  true,
		"flex-volume-plugin-dir":           volumePluginDir,
		// At the default of 20 a second, giving each controller its account takes seconds.
		"kube-api-qps":   200,
		"kube-api-burst": 400,
	}.with(manager.LeaderElection, nil).with(manager, manager.ExtraArgs))
	scheduler.KubeAPIQPS, scheduler.KubeAPIBurst = cmp.Or(scheduler.KubeAPIQPS, scheduler.QPS), cmp.Or(scheduler.KubeAPIBurst, scheduler.Burst)
	b.controller(UnitScheduler, "Kubernetes scheduler", nodeapi.PortScheduler, flags{}.with(scheduler.LeaderElection, nil).with(scheduler, scheduler.ExtraArgs))
}

// controller adds a component that talks to this machine's API server alone, and
// so is never newer than the server it reaches.
func (b *builder) controller(name, description string, port uint16, own flags) {
	user := b.user(name, "system:"+name)
	listen, called := b.metricsAddresses()
	serving := b.certificate(name+"-server", pki.Profile{CA: pki.KubernetesCA, CommonName: name, Addresses: called, Server: true})
	kubeconfig := b.jsonFile(name+".kubeconfig", b.kubeconfig(nodeapi.PortAPI, user))
	options := flags{
		"kubeconfig":                 kubeconfig,
		"authentication-kubeconfig":  kubeconfig,
		"authorization-kubeconfig":   kubeconfig,
		"authentication-skip-lookup": true,
		"client-ca-file":             user.bundle,
		"bind-address":               listen,
		"tls-cert-file":              serving.certificate,
		"tls-private-key-file":       serving.key,
		"profiling":                  false,
	}
	maps.Copy(options, own)
	b.service(service{
		Unit:        nodeapi.Unit{Name: name, Reads: user.paths(), Health: httpsURL(loopback, port) + "/healthz"},
		description: description,
		after:       []string{UnitAPIServer},
		unitLines:   b.gate(nodeapi.APIGatePath),
		command:     options.command(b.program(name)),
		// Starting the moment that the server is ready beats the component's own back-off.
		serviceLines: []string{"ExecStartPre=-" + nodeapi.AgentPath + " await-api"},
	})
}

// adminAccess gives root a kubectl of the cluster's version, and a kubeconfig.
func (b *builder) adminAccess() {
	admin := b.certificate(nodeapi.AdminCertificate, pki.Admin("slipway:admin:"+b.machine.Name))
	kubeconfig := b.kubeconfig(nodeapi.PortBalancer, admin)
	b.jsonFile("admin.kubeconfig", kubeconfig)
	b.config.Files = append(b.config.Files, nodeapi.File{Path: "/root/.kube/config", Mode: 0o600, Content: toJSON(kubeconfig), Seed: true})
	b.directory("/root/.kube/cache", 0o750)
	b.link("/usr/local/bin/kubectl", b.program(assets.Kubectl))
}
