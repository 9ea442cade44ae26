package simhosts

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"sync"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
)

type host struct {
	fleet   *Fleet
	name    string
	address netip.Addr

	mu           sync.Mutex
	agent        string
	identity     nodeapi.Identity
	assets       map[string]bool
	files        map[string][sha256.Size]byte
	certificates map[string]string
	// units holds the version of each that runs.
	units map[string]string
}

func newHost(f *Fleet, name string, address netip.Addr) *host {
	return &host{
		fleet: f, name: name, address: address,
		assets: map[string]bool{}, files: map[string][sha256.Size]byte{}, certificates: map[string]string{}, units: map[string]string{},
	}
}

func (h *host) runsEtcd() bool {
	_, runs := h.units[nodeconfig.UnitEtcd]
	return runs
}

type none = struct{}

func (h *host) serveSession(channel io.ReadWriter) error {
	mux := http.NewServeMux()
	handle(h, mux, nodeapi.CallLock, func(string) (nodeapi.Identity, error) { return h.identity, nil })
	handle(h, mux, nodeapi.CallClaim, func(claim nodeapi.Claim) (none, error) {
		h.identity = claim.Identity
		return none{}, nil
	})
	handle(h, mux, nodeapi.CallDownload, func(request nodeapi.Download) (none, error) {
		err := h.download(request.URL)
		h.assets[request.Asset.Dir()] = err == nil
		return none{}, err
	})
	handle(h, mux, nodeapi.CallPlan, h.plan)
	handle(h, mux, nodeapi.CallKeys, publicKeys)
	handle(h, mux, nodeapi.CallApply, h.apply)
	handle(h, mux, nodeapi.CallUnits, h.listUnits)
	mux.HandleFunc("POST "+nodeapi.CallAsset, h.receiveAsset)
	mux.Handle(nodeapi.KubePrefix+"/", http.StripPrefix(nodeapi.KubePrefix, h.fleet.cluster.kube))
	mux.HandleFunc(nodeapi.EtcdPrefix+"/", h.fleet.cluster.serveEtcd)

	inner, outer := net.Pipe()
	defer outer.Close()
	server := &http.Server{Handler: mux, Protocols: nodeapi.Protocols(), HTTP2: nodeapi.Pings()}
	go func() { _ = server.Serve(&onlyConn{conn: inner}) }() // It ends at its second Accept, and the connection goes on.
	go func() { _, _ = io.Copy(channel, outer) }()           // The other direction tells when the session ends.
	_, err := io.Copy(outer, channel)
	return err
}

type onlyConn struct {
	conn  net.Conn
	taken bool
}

func (l *onlyConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *onlyConn) Close() error   { return nil }
func (l *onlyConn) Addr() net.Addr { return l.conn.LocalAddr() }

func handle[Request, Reply any](h *host, mux *http.ServeMux, name string, call func(Request) (Reply, error)) {
	mux.HandleFunc("POST "+name, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			reply(w, nil, err)
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		result, err := call(request)
		reply(w, result, err)
	})
}

func reply(w http.ResponseWriter, result any, err error) {
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		result = nodeapi.Error{Message: err.Error()}
	}
	_ = json.NewEncoder(w).Encode(result) // The operator may have gone.
}

func (h *host) receiveAsset(w http.ResponseWriter, r *http.Request) {
	var asset nodeapi.Asset
	err := json.Unmarshal([]byte(r.Header.Get(nodeapi.DescriptionHeader)), &asset)
	if err == nil {
		_, err = io.Copy(io.Discard, r.Body)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.assets[asset.Dir()] = err == nil
	reply(w, none{}, err)
}

func digest(file nodeapi.File) [sha256.Size]byte {
	return sha256.Sum256([]byte(file.Content + file.Link))
}

func (h *host) lacks(asset nodeapi.Asset) bool {
	return !h.assets[asset.Dir()] && asset.BinDir() != path.Dir(h.agent)
}

func (h *host) plan(config nodeapi.Config) (plan nodeapi.Plan, _ error) {
	plan.MissingAssets = slices.DeleteFunc(config.Assets, func(asset nodeapi.Asset) bool { return !h.lacks(asset) })
	plan.Certificates = h.certificates
	for _, file := range config.Files {
		if h.files[file.Path] != digest(file) {
			plan.Changes = append(plan.Changes, "write "+file.Path)
		}
	}
	for _, unit := range config.Units {
		if _, runs := h.units[unit.Name]; !runs {
			plan.Start = append(plan.Start, unit.Name)
		}
	}
	return plan, nil
}

func publicKeys(request nodeapi.KeysRequest) (map[string][]byte, error) {
	keys := map[string][]byte{}
	for _, name := range request.Names {
		key, _, err := pki.NewPrivateKey()
		if err != nil {
			return nil, err
		}
		if keys[name], err = x509.MarshalPKIXPublicKey(key.Public()); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (h *host) apply(request nodeapi.Apply) (none, error) {
	config, versions := request.Config, map[string]string{}
	for _, asset := range config.Assets {
		if versions[asset.Component] = asset.Version; h.lacks(asset) {
			return none{}, fmt.Errorf("it never got %s", asset.Dir())
		}
	}
	maps.Copy(h.certificates, request.Certificates)
	for _, unit := range config.Units {
		h.units[unit.Name] = versions[unit.Name]
	}
	for _, file := range config.Files {
		h.files[file.Path] = digest(file)
	}
	return none{}, h.fleet.cluster.join(h, config)
}

func (h *host) listUnits(request nodeapi.UnitsRequest) (units []nodeapi.UnitStatus, _ error) {
	for name, version := range h.units {
		if len(request.Names) == 0 || slices.Contains(request.Names, name) {
			units = append(units, nodeapi.UnitStatus{Name: name, Version: version})
		}
	}
	return units, nil
}
