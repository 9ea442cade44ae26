package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/plan"
)

// List returns every item of a collection, or an error: never a part. The items are
// under key in each page, and path is relative to the service, as "servers/detail".
//
// Gophercloud's pagers take a page that lacks the key for the last one, and follow
// links to whatever host a service behind a proxy believes itself to be.
func List[T any](ctx context.Context, service *gophercloud.ServiceClient, path, key string, query url.Values) ([]T, error) {
	query = maps.Clone(query)
	if query == nil {
		query = url.Values{}
	}
	var all []T
	var seen []string
	for {
		address := service.ServiceURL(path)
		if len(query) > 0 {
			address += "?" + query.Encode()
		}
		if slices.Contains(seen, address) {
			return nil, plan.Transient(fmt.Errorf("listing %s: a page leads back to an earlier one", key))
		}
		seen = append(seen, address)

		var page map[string]json.RawMessage
		if _, err := service.Get(ctx, address, &page, nil); err != nil {
			err = Classify(err)
			// The last item of the page before may have been deleted since.
			if len(seen) > 1 && (IsGone(err) || HasStatus(err, http.StatusBadRequest)) {
				err = plan.Transient(err)
			}
			return nil, fmt.Errorf("listing %s: %w", key, err)
		}
		var items []T
		if len(page[key]) == 0 || page[key][0] != '[' {
			return nil, plan.Transient(fmt.Errorf("listing %s: the reply holds no such list", key))
		}
		if err := json.Unmarshal(page[key], &items); err != nil {
			return nil, fmt.Errorf("listing %s: %w", key, err)
		}
		all = append(all, items...)

		link := nextLink(page, key)
		if link == "" {
			return all, nil
		}
		next, err := url.Parse(link)
		if err != nil {
			return nil, fmt.Errorf("listing %s: the link to the next page: %w", key, err)
		}
		// Some services leave the filters out of the link.
		maps.Copy(query, next.Query())
	}
}

// nextLink finds the next page, in whichever of three forms the service gives it.
func nextLink(page map[string]json.RawMessage, key string) string {
	var links []struct{ Rel, Href string }
	_ = json.Unmarshal(page[key+"_links"], &links)
	for _, link := range links {
		if link.Rel == "next" {
			return link.Href
		}
	}
	var designate struct{ Next string }
	if json.Unmarshal(page["links"], &designate) == nil && designate.Next != "" {
		return designate.Next
	}
	var glance string
	_ = json.Unmarshal(page["next"], &glance)
	return glance
}
