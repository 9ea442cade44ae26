package hetzner

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/controller"
)

func (j *job) ensureServices() error {
	want := j.wishes.port
	certificates, err := j.certificateIDs()
	if err != nil {
		return err
	}
	if want.HTTP != nil {
		want.HTTP.Certificates = certificates
	}
	ports := slices.DeleteFunc(slices.Clone(j.Service.Spec.Ports), func(p v1.ServicePort) bool { return !isTCP(p) })
	for _, have := range j.balancer.Services {
		if !slices.ContainsFunc(ports, func(p v1.ServicePort) bool { return p.Port == have.Port }) {
			if err := j.act("delete_service", document{"listen_port": have.Port}); err != nil {
				return err
			}
		}
	}
	for _, port := range ports {
		want.Port, want.NodePort, want.Check.Port = port.Port, port.NodePort, cmp.Or(j.wishes.port.Check.Port, port.NodePort)
		if i := slices.IndexFunc(j.balancer.Services, func(s service) bool { return s.Port == port.Port }); i < 0 {
			err = j.act("add_service", want)
		} else if !j.balancer.Services[i].matches(want) {
			err = j.act("update_service", want)
		}
		if err != nil {
			return err
		}
	}
	// Only a change of the ports can have freed a certificate.
	if j.stale && slices.ContainsFunc(j.balancer.Services, func(s service) bool { return s.HTTP != nil && len(s.HTTP.Certificates) > 0 }) {
		return j.removeCertificates(certificates...)
	}
	return nil
}

// matches leaves out what Hetzner shows although the protocol has no use for it.
func (s service) matches(want service) bool {
	if want.Check.HTTP == nil {
		s.Check.HTTP = nil
	}
	if want.HTTP == nil {
		s.HTTP = nil
	} else if s.HTTP != nil {
		options := *s.HTTP
		if options.Certificates = slices.Sorted(slices.Values(options.Certificates)); want.HTTP.Certificates == nil {
			options.Certificates = nil
		}
		if s.HTTP = &options; want.HTTP.Idle == 0 {
			options.Idle = 0
		}
	}
	return reflect.DeepEqual(s, want)
}

// certificateIDs are sorted.
func (j *job) certificateIDs() (ids []int64, err error) {
	switch w := j.wishes; {
	case w.port.Protocol != protocolHTTPS:
		return nil, nil
	case w.managed != nil:
		id, err := j.ensureManaged(*w.managed)
		return []int64{id}, err
	}
	list := func() ([]schema.Certificate, error) {
		return api.List[schema.Certificate](j.ctx, j.api, "certificates", url.Values{})
	}
	all, err := controller.Listed(cmp.Or(j.View, &controller.View{}), "all certificates", list)
	if err != nil {
		return nil, err
	}
	for _, word := range j.wishes.certificates {
		i := slices.IndexFunc(all, func(c schema.Certificate) bool { return c.Name == word || strconv.FormatInt(c.ID, 10) == word })
		if i < 0 {
			return nil, fmt.Errorf("the project has no certificate %q, which the annotation http-certificates names", word)
		}
		ids = append(ids, all[i].ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func (j *job) ownCertificates() ([]schema.Certificate, error) {
	return owned(j, "certificates", func(c schema.Certificate) map[string]string { return c.Labels })
}

// ensureManaged makes a new certificate for other domains, since Hetzner cannot change one.
func (j *job) ensureManaged(want managedCertificate) (int64, error) {
	own, err := j.ownCertificates()
	if err != nil {
		return 0, err
	}
	for _, c := range own {
		if slices.Equal(slices.Sorted(slices.Values(c.DomainNames)), slices.Sorted(slices.Values(want.domains))) {
			if c.Status != nil && c.Status.Error != nil {
				j.Warn("CertificateNotIssued", "Hetzner has not issued the certificate %s: %s. Once that is mended, retry it in the console", c.Name, c.Status.Error.Message)
			}
			return c.ID, nil
		}
	}
	if i := slices.IndexFunc(own, func(c schema.Certificate) bool { return c.Name == want.name }); i >= 0 {
		want.name += fmt.Sprint("-", own[i].ID)
	}
	reply, err := j.write(http.MethodPost, "certificates", document{"name": want.name, "type": "managed", "domain_names": want.domains, "labels": j.labels()})
	if err != nil {
		return 0, fmt.Errorf("ordering the certificate %s: %w", want.name, err)
	}
	made, err := api.Field[schema.Certificate](reply, "certificate")
	return made.ID, err
}

// removeCertificates deletes those that were issued for the Service, and that nothing uses.
func (j *job) removeCertificates(keep ...int64) error {
	own, err := j.ownCertificates()
	for _, c := range own {
		if err == nil && len(c.UsedBy) == 0 && !slices.Contains(keep, c.ID) {
			if _, err = j.write(http.MethodDelete, fmt.Sprint("certificates/", c.ID), nil); api.Is(err, api.NotFound) {
				err = nil
			}
		}
	}
	return err
}
