package openstack

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
)

func (l listener) serves(port v1.ServicePort) bool {
	transport := v1.ProtocolTCP
	if l.Protocol == string(v1.ProtocolUDP) || l.Protocol == string(v1.ProtocolSCTP) {
		transport = v1.Protocol(l.Protocol)
	}
	return l.Port == port.Port && transport == cmp.Or(port.Protocol, v1.ProtocolTCP)
}

func (j *job) ensureListeners(right claim) error {
	all, err := j.listenersOf(j.balancer)
	if err != nil {
		return err
	}
	own := those(all, func(l listener) bool { return j.userOf(l, right) == j.mark })
	if err := j.mayUse(right, all, len(own) > 0); err != nil {
		return err
	}
	for _, l := range own {
		if !slices.ContainsFunc(j.Service.Spec.Ports, l.serves) {
			if err := j.removeListener(l); err != nil {
				return err
			}
		}
	}
	for i, port := range j.Service.Spec.Ports {
		if err := j.ensurePort(i, port, first(own, func(l listener) bool { return l.serves(port) })); err != nil {
			return fmt.Errorf("port %d/%s: %w", port.Port, port.Protocol, err)
		}
	}
	return nil
}

// mayUse refuses ports that others have, and a new guest where there is no room.
func (j *job) mayUse(right claim, all []listener, isThere bool) error {
	users := map[string]bool{j.mark: true}
	for _, l := range all {
		user := j.userOf(l, right)
		if users[user] = true; user != j.mark && slices.ContainsFunc(j.Service.Spec.Ports, l.serves) {
			return fmt.Errorf("port %d of load balancer %s is taken by the listener %q (%s), which is not this Service's; choose another port", l.Port, j.balancer.ID, l.Name, l.ID)
		}
	}
	for _, port := range j.Service.Spec.Ports {
		if port.NodePort == 0 {
			return fmt.Errorf("port %d has no node port, to which a load balancer could lead; remove allocateLoadBalancerNodePorts: false", port.Port)
		}
	}
	switch delete(users, ""); {
	case right != guest || isThere:
	case len(users) > j.balancers.mostShared:
		return fmt.Errorf("load balancer %s has %d Services, and max-shared-lb in cloud.conf allows no more", j.balancer.ID, len(users)-1)
	case j.wishes.internal:
		return fmt.Errorf("an internal Service cannot share load balancer %s, which may get a floating IP; remove the annotation %s%s", j.balancer.ID, annotationPrefix, idAnnotation)
	}
	return nil
}

func (j *job) partName(kind string, index int) string {
	return shorten(fmt.Sprintf("%s_%d_%s", kind, index, j.name))
}

func (j *job) ensurePort(index int, port v1.ServicePort, l *listener) (err error) {
	want := j.wishesFor(port)
	if want.settings.TLSRef != "" && (l == nil || l.TLSRef != want.settings.TLSRef) {
		if err := j.checkTLSRef(want.settings.TLSRef); err != nil {
			return err
		}
	}
	if l != nil && l.Protocol != want.protocol {
		if err := j.removeListener(*l); err != nil {
			return err
		}
		l = nil
	}
	if l == nil {
		l = new(listener)
		*l, err = create[listener](j, listeners, want.settings, fields{
			"loadbalancer_id": j.balancer.ID, "name": j.partName("listener", index), "description": j.mark, "protocol": want.protocol, "protocol_port": port.Port,
		})
	} else if changed := changes(l.listenerSettings, want.settings); len(changed) > 0 || l.Description != j.mark {
		err = j.update(listeners, l.ID, changed, fields{"description": j.mark})
	}
	if err != nil {
		return j.explainTLS(err, want.settings.TLSRef)
	}
	p, err := j.ensurePool(index, *l, want)
	if err == nil {
		err = j.ensureMembers(p, port, want)
	}
	if err == nil {
		err = j.ensureMonitor(index, p, want)
	}
	return err
}

// changes returns the settings that differ. Those that are not wished for, and that Octavia fills in, stay.
func changes(have, want listenerSettings) fields {
	admitsAll := len(have.Sources) == 0 || slices.ContainsFunc(have.Sources, func(source string) bool { return strings.HasSuffix(source, "/0") })
	if have.Sources = slices.Sorted(slices.Values(have.Sources)); want.Sources == nil && !admitsAll {
		want.Sources = []string{}
	}
	if headers := maps.Clone(have.Headers); want.Headers != nil || headers[forwardedFor] != "" {
		if delete(headers, forwardedFor); headers == nil {
			headers = map[string]string{}
		}
		maps.Copy(headers, want.Headers)
		want.Headers = headers
	}
	present, changed := merged(have), merged(want)
	maps.DeleteFunc(changed, func(key string, value any) bool { return reflect.DeepEqual(present[key], value) })
	return changed
}

func (j *job) checkTLSRef(ref string) error {
	if err := j.MayWrite(); err != nil || !j.balancers.inBarbican {
		return err
	}
	return j.readTLSRef(j.ctx, ref)
}

func (j *job) explainTLS(err error, ref string) error {
	if ref == "" || !rest.HasStatus(err, http.StatusBadRequest) && !rest.HasStatus(err, http.StatusForbidden) && !rest.HasStatus(err, http.StatusInternalServerError) {
		return err
	}
	if j.credential.Kind() == auth.ApplicationCredential {
		return fmt.Errorf("%w. Octavia may refuse to read a certificate for an application credential, as cloud.conf has; "+
			"use a password there, or let Octavia's user read the secret with `openstack acl user add`. The secret must be a PKCS#12 file with no passphrase", err)
	}
	return fmt.Errorf("%w. The secret must be a PKCS#12 file with no passphrase", err)
}

func (j *job) poolOf(l listener) (*pool, error) {
	return findOne(j, pools, l.PoolID, func(p pool) string { return p.ID })
}

func (j *job) ensurePool(index int, l listener, want portWishes) (pool, error) {
	p, err := j.poolOf(l)
	if err == nil && p != nil && p.Protocol != want.poolProtocol {
		p, err = nil, j.removePool(*p)
	}
	if err != nil {
		return pool{}, err
	}
	sticky := j.Service.Spec.SessionAffinity == v1.ServiceAffinityClientIP && !j.ovn
	settings := fields{"lb_algorithm": j.method}
	if sticky {
		settings["session_persistence"] = fields{"type": "SOURCE_IP"}
	}
	if p == nil {
		return create[pool](j, pools, settings, fields{"listener_id": l.ID, "name": j.partName("pool", index), "description": j.mark, "protocol": want.poolProtocol})
	}
	if p.Method != j.method || sticky != (p.Persistence != nil) {
		err = j.update(pools, p.ID, fields{"session_persistence": nil}, settings)
	}
	return *p, err
}

func (j *job) ensureMonitor(index int, p pool, want portWishes) error {
	m, err := findOne(j, monitors, p.MonitorID, func(m monitor) string { return m.ID })
	if err == nil && m != nil && m.Type != want.monitorType {
		m, err = nil, j.delete(monitors, m.ID)
	}
	switch {
	case err != nil || want.monitorType == "":
	case m == nil:
		body := fields{"pool_id": p.ID, "name": j.partName("monitor", index), "type": want.monitorType}
		if want.monitorType == protocolHTTP {
			body["url_path"], body["http_method"], body["expected_codes"] = "/healthz", http.MethodGet, "200"
		}
		_, err = create[monitor](j, monitors, j.wishes.monitor, body)
	case m.monitorTiming != j.wishes.monitor:
		err = j.update(monitors, m.ID, j.wishes.monitor)
	}
	return err
}

func (j *job) removePool(p pool) error {
	j.verified.Delete(p.ID)
	if err := j.delete(monitors, p.MonitorID); err != nil {
		return err
	}
	return j.delete(pools, p.ID)
}

// removeListener takes the pool first, which nothing would lead to afterwards.
func (j *job) removeListener(l listener) error {
	p, err := j.poolOf(l)
	if p != nil {
		err = j.removePool(*p)
	}
	if err != nil {
		return err
	}
	return j.delete(listeners, l.ID)
}
