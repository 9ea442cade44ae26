// Package placement names the places of a cluster's servers. A place holds one
// server at a time, and keeps its name, address and data when that is replaced.
//
// Within Slipway it may import spec only.
package placement

import (
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// Place is where one server goes.
type Place struct {
	// Name is the node's name.
	Name  string
	Group spec.InstanceGroup
	spec.Placement
}

// Places returns the places of each group in order, with as many more as surge gives
// it. A place depends on its number alone, so none moves when its group is resized.
func Places(config spec.Config, surge map[string]int) []Place {
	var places []Place
	for _, group := range config.Groups {
		if config.OnHetzner() && group.ListsHosts() {
			continue
		}
		name := group.Metadata.Name
		for index := range group.Size() + max(surge[name], 0) {
			places = append(places, Place{name + "-" + strconv.Itoa(index+1), group, config.Place(group, index)})
		}
	}
	return places
}

// GroupOf returns the name of the group that a place belongs or belonged to.
func GroupOf(place string) string {
	return place[:max(strings.LastIndexByte(place, '-'), 0)]
}
