//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/ipv4"
)

const (
	tokenHeader    = "X-Aws-Ec2-Metadata-Token"
	lifetimeHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	// longestLife bounds a token, and is what is always left of a role's credentials.
	longestLife = 6 * time.Hour
)

type token struct {
	instance string
	expires  time.Time
}

// ServeHTTP is version 2 of the instance metadata service. Version 1 is off for every instance.
func (s *services) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is no instance's
	s.mutex.Lock()
	i, known := s.instances[caller.Addr()]
	shown := s.tokens[r.Header.Get(tokenHeader)]
	s.mutex.Unlock()
	switch {
	case !known:
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
		s.giveToken(w, r, i)
	case shown.instance != i.ID || time.Now().After(shown.expires):
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method != http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	default:
		_, path, _ := strings.Cut(strings.Trim(r.URL.Path, "/"), "/")
		text, found := lookUp(i.metadata(), path)
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(text)) // the machine may be gone
	}
}

func (s *services) giveToken(w http.ResponseWriter, r *http.Request, i instance) {
	seconds, err := strconv.Atoi(r.Header.Get(lifetimeHeader))
	if err != nil || seconds < 1 || seconds > int(longestLife.Seconds()) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	// With a limit of one hop, the reply reaches no pod that has a network of its own.
	if err := ipv4.NewConn(r.Context().Value(connectionKey{}).(net.Conn)).SetTTL(max(i.Hops, 1)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	text := rand.Text()
	s.mutex.Lock()
	s.tokens[text] = token{i.ID, time.Now().Add(time.Duration(seconds) * time.Second)}
	s.mutex.Unlock()
	w.Header().Set(lifetimeHeader, strconv.Itoa(seconds))
	w.Header().Set("Connection", "close")
	_, _ = w.Write([]byte(text)) // the machine may be gone
}

// lookUp returns a file's text, or a folder's entries.
func lookUp(files map[string]string, path string) (text string, found bool) {
	if text, found = files[path]; found {
		return text, true
	}
	entries := map[string]bool{}
	for name := range files {
		if below, found := strings.CutPrefix(name, path+"/"); found {
			entries[strings.SplitAfter(below, "/")[0]] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(entries)), "\n"), len(entries) > 0
}

func (i instance) metadata() map[string]string {
	files := map[string]string{
		"meta-data/ami-id":                         i.Image,
		"meta-data/hostname":                       i.Hostname,
		"meta-data/instance-id":                    i.ID,
		"meta-data/instance-life-cycle":            "on-demand",
		"meta-data/instance-type":                  i.Type,
		"meta-data/local-hostname":                 i.Hostname,
		"meta-data/local-ipv4":                     i.Private.String(),
		"meta-data/placement/availability-zone":    i.Zone,
		"meta-data/placement/availability-zone-id": i.ZoneID,
		"meta-data/placement/region":               i.Region,
		"meta-data/services/domain":                "amazonaws.com",
		"meta-data/services/partition":             "aws",
		"dynamic/instance-identity/document": document(map[string]string{
			"accountId": i.Account, "architecture": i.Architecture, "availabilityZone": i.Zone, "imageId": i.Image, "instanceId": i.ID,
			"instanceType": i.Type, "privateIp": i.Private.String(), "region": i.Region, "version": "2017-09-30",
		}),
	}
	if i.Spot {
		files["meta-data/instance-life-cycle"] = "spot"
	}
	if i.Public.IsValid() {
		files["meta-data/public-ipv4"] = i.Public.String()
	}
	if len(i.UserData) > 0 {
		files["user-data"] = string(i.UserData)
	}
	for key, value := range i.Tags {
		files["meta-data/tags/instance/"+key] = value
	}
	if c, now := i.Credentials, time.Now().UTC(); c != nil {
		files["meta-data/iam/info"] = document(map[string]string{"Code": "Success", "InstanceProfileArn": i.Profile})
		files["meta-data/iam/security-credentials/"+c.Role] = document(map[string]string{
			"Code": "Success", "Type": "AWS-HMAC", "AccessKeyId": c.Key, "SecretAccessKey": c.Secret, "Token": c.Token,
			"LastUpdated": now.Format(time.RFC3339), "Expiration": now.Add(longestLife).Format(time.RFC3339),
		})
	}
	return files
}

// document has EC2's layout, with a space on both sides of each colon.
func document(fields map[string]string) string {
	text, _ := json.MarshalIndent(fields, "", "  ") // strings always encode
	return strings.ReplaceAll(string(text), `": "`, `" : "`)
}
