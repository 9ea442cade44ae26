package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
)

const (
	shortIDLength     = 8
	balancerNameLimit = 32
)

// names gives a cluster's things their names.
type names struct {
	// name is the cluster's. It is empty if the state is lost.
	name string
	id   string
}

func namesOf(request cloud.FleetRequest) names {
	return names{name: request.Config.Name(), id: request.ClusterID}
}

// named returns PART.CLUSTER, the usual form of a key's name.
func (n names) named(part string) string { return part + "." + n.name }

// shortID ends each name that must be unique in an account.
func (n names) shortID() string { return n.id[:min(len(n.id), shortIDLength)] }

// uniqueName returns base-SHORTID in at most limit characters. A base that
// has to be cut ends in a hash of itself, so that it stays unlike the others.
func (n names) uniqueName(base string, limit int) string {
	const hashLength = 4
	if room := limit - len(n.shortID()) - 1; len(base) > room {
		base = strings.TrimRight(base[:room-hashLength-1], "-.") + "-" + shortHash(base, hashLength)
	}
	return base + "-" + n.shortID()
}

var notInBalancerNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// balancerName is the name of the load balancer for "api" or "bastion", and of its target group.
func (n names) balancerName(purpose string) string {
	return n.uniqueName(notInBalancerNames.ReplaceAllString(purpose+"-"+n.name, "-"), balancerNameLimit)
}

// apiBalancerName is the value of pull.Live.APIBalancer.
func (n names) apiBalancerName() string { return n.balancerName(purposeAPI) }

// iamPath is the path of the cluster's roles and instance profiles.
func (n names) iamPath() string { return "/slipway/" + n.id + "/" }

// clientToken makes a create call idempotent, across runs too. AWS remembers a token after its
// object is gone, so the parts must differ for a replacement.
func (n names) clientToken(parts ...string) *string {
	return new(shortHash(n.id+"\n"+strings.Join(parts, "\n"), 48))
}

func shortHash(text string, length int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:length]
}
