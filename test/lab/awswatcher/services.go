//go:build linux

package main

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// services are what a VPC offers its instances: their metadata, and DNS.
type services struct {
	close func()

	mutex     sync.Mutex
	instances map[netip.Addr]instance
	names     map[string][]netip.Addr
	tokens    map[string]token
}

func (s *services) follow(c cloud, v vpc) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.names, s.instances = c.names(v.ID), map[netip.Addr]instance{}
	for _, i := range v.Instances {
		s.instances[i.Private] = i
	}
}

type connectionKey struct{}

// start listens in the namespace of the calling thread.
func (s *services) start() error {
	s.tokens = map[string]token{}
	web, err := net.Listen("tcp4", netip.AddrPortFrom(servicesAddress, 80).String())
	if err != nil {
		return err
	}
	queries, err := net.ListenPacket("udp4", netip.AddrPortFrom(servicesAddress, 53).String())
	if err != nil {
		web.Close()
		return err
	}
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, conn)
		},
	}
	// Both end with their sockets.
	go func() { _ = server.Serve(web) }()
	go func() { _ = dns.ActivateAndServe(nil, queries, s) }()
	s.close = func() {
		server.Close()
		queries.Close()
	}
	return nil
}

// ServeDNS implements dns.Handler. The server passes only queries with one question.
func (s *services) ServeDNS(client dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0]
	s.mutex.Lock()
	addresses, known := s.names[dns.CanonicalName(question.Name)]
	s.mutex.Unlock()
	answer := new(dns.Msg).SetReply(query)
	answer.RecursionAvailable, answer.Compress = true, true
	if !known {
		answer.Rcode = dns.RcodeNameError
	}
	for _, address := range addresses {
		if question.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 5}
			answer.Answer = append(answer.Answer, &dns.A{Hdr: header, A: address.AsSlice()})
		}
	}
	_ = client.WriteMsg(answer) // the client asks again
}
