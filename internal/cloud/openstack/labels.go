package openstack

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/spec"
)

const (
	fieldLabels = "labels"
	// metadataLabels tells Slipway's labels from what others have put in the metadata. It
	// holds a digest of each key, since the keys themselves would not fit in one value.
	metadataLabels  = "slipway-labels"
	digestLength    = 4
	longestMetadata = 255
	mostLabels      = longestMetadata / digestLength
)

var notInMetadataKey = regexp.MustCompile(`[^a-zA-Z0-9-_:. ]`)

// labels returns a group's cloudLabels as metadata. What Nova does not allow in a key becomes an underscore.
func (d *design) labels(group spec.InstanceGroup) map[string]string {
	labels := map[string]string{}
	for _, given := range []map[string]string{d.Config.Cluster.Spec.CloudLabels, group.Spec.CloudLabels} {
		for _, key := range slices.Sorted(maps.Keys(given)) {
			switch {
			case strings.HasPrefix(strings.ToLower(key), "slipway-"):
				d.fail(fmt.Errorf("cloudLabels: keys that start with slipway- are Slipway's own; rename %q", key))
			case key == "" || max(utf8.RuneCountInString(key), utf8.RuneCountInString(given[key])) > longestMetadata:
				d.fail(fmt.Errorf("cloudLabels: %q does not fit Nova's metadata, whose keys have 1 to %d characters, and whose values no more", key, longestMetadata))
			}
			labels[notInMetadataKey.ReplaceAllString(key, "_")] = given[key]
		}
	}
	if len(labels) > mostLabels {
		d.fail(fmt.Errorf("instance group %s has %d cloudLabels with the cluster's; keep at most %d", group.Metadata.Name, len(labels), mostLabels))
	}
	return labels
}

func labelDigest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.URLEncoding.EncodeToString(sum[:])[:digestLength]
}

// withLabels adds labels to metadata, and the record of which they are.
func withLabels(metadata, labels map[string]string) map[string]string {
	maps.Copy(metadata, labels)
	metadata[metadataLabels] = ""
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		metadata[metadataLabels] += labelDigest(key)
	}
	return metadata
}

// labelsIn returns the labels that Slipway has put in the metadata.
func labelsIn(metadata map[string]string) map[string]string {
	labels := map[string]string{}
	for digest := range slices.Chunk([]byte(metadata[metadataLabels]), digestLength) {
		for key, value := range metadata {
			if labelDigest(key) == string(digest) {
				labels[key] = value
			}
		}
	}
	return labels
}

// relabel changes the labels of a server or a volume. The record goes last, so that a killed run forgets none.
func relabel(ctx context.Context, service *gophercloud.ServiceClient, path string, from, to map[string]string) error {
	for key := range from {
		if _, stays := to[key]; !stays {
			if err := rest.IgnoreGone(exchange(ctx, service, http.MethodDelete, path+"/metadata/"+url.PathEscape(key), nil, nil)); err != nil {
				return err
			}
		}
	}
	return exchange(ctx, service, http.MethodPost, path+"/metadata", document{"metadata": withLabels(map[string]string{}, to)}, nil)
}
