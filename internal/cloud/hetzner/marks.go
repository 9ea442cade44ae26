package hetzner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/plan"
)

// The kinds. Each name is shown in previews.
const (
	kindSSHKey    = "SSH key"
	kindNetwork   = "network"
	kindFirewall  = "firewall"
	kindPlacement = "placement group"
	kindAddress   = "primary IP"
	kindVolume    = "etcd volume"
	kindServer    = "server"
	kindBalancer  = "load balancer"
	// Only the cloud controller makes these.
	kindCertificate = "certificate"
)

// The collections of the API that hold them.
const (
	sshKeys      = "ssh_keys"
	networks     = "networks"
	firewalls    = "firewalls"
	placements   = "placement_groups"
	addresses    = "primary_ips"
	volumes      = "volumes"
	servers      = "servers"
	balancers    = "load_balancers"
	certificates = "certificates"
)

// The labels that say whose something is, and what it was made from.
const (
	labelCluster  = api.ClusterLabel
	labelKey      = api.KeyLabel
	labelRole     = "slipway/role"
	labelImage    = "slipway/image"
	labelRevision = "slipway/user-data"
	labelNetwork  = "slipway/network"
	// labelFromSpec, with a key's hash, marks a label as one of cloudLabels. Others were added by hand, and stay.
	labelFromSpec = "slipway/label-"
)

// fieldLabels holds an object's cloudLabels.
const fieldLabels = "labels"

// attrAddress is the address of a server, a primary IP or a load balancer, and attrRange the public one as a range.
const attrAddress, attrRange = "address", "range"

// shortID is how much of the cluster's ID a name has.
const shortID = 8

func selectorOf(clusterID string) string { return labelCluster + "=" + clusterID }

func shortHash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// nameOf is unique in the project, as Hetzner demands. Nothing is found by it.
func (c *cluster) nameOf(key string) string {
	const room = 63 - 1 - shortID
	if len(key) > room {
		return strings.TrimRight(key[:room], ".-") + "-" + shortHash(c.ClusterID+key)
	}
	return key + "-" + c.ClusterID[:shortID]
}

// labelsFor returns all labels that a resource's object is to have, given those that it has.
func (c *cluster) labelsFor(r plan.Resource, have map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, have)
	for key := range fromSpec(have) {
		delete(labels, key)
		delete(labels, labelFromSpec+shortHash(key))
	}
	for key, value := range r.Fields.Map(fieldLabels) {
		labels[key], labels[labelFromSpec+shortHash(key)] = value, ""
	}
	labels[labelCluster], labels[labelKey] = c.ClusterID, r.Name
	return labels
}

func fromSpec(labels map[string]string) map[string]string {
	own := maps.Clone(labels)
	maps.DeleteFunc(own, func(key, _ string) bool {
		_, marked := labels[labelFromSpec+shortHash(key)]
		return !marked
	})
	return own
}

// idOf names an object. Hetzner numbers each collection apart, and a plan takes equal IDs for one thing.
// A server keeps its bare number, which users know.
func idOf(collection string, number int64) string {
	if collection == servers {
		return strconv.FormatInt(number, 10)
	}
	return collection + "/" + strconv.FormatInt(number, 10)
}

// numberOf undoes idOf. It returns 0 for an empty ID.
func numberOf(id string) int64 {
	number, _ := strconv.ParseInt(path.Base(id), 10, 64)
	return number
}

func ref(kind, name string) plan.Ref { return plan.Ref{Key: plan.Key{Kind: kind, Name: name}} }

func rangeRef(kind, name string) plan.Ref {
	return plan.Ref{Key: plan.Key{Kind: kind, Name: name}, Attr: attrRange}
}
