package hetznerfake

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type location struct {
	id                  int64
	name, zone, country string
}

var locations = []location{
	{1, "fsn1", "eu-central", "DE"}, {2, "nbg1", "eu-central", "DE"}, {3, "hel1", "eu-central", "FI"},
	{4, "ash", "us-east", "US"}, {5, "hil", "us-west", "US"}, {6, "sin", "ap-southeast", "SG"},
}

func (l location) render() object {
	return object{"id": l.id, "name": l.name, "description": l.name, "city": l.name, "country": l.country, "latitude": 0, "longitude": 0, "network_zone": l.zone}
}

// product is a type of server or of load balancer. Its prices are made up.
type product struct {
	id      int64
	name    string
	monthly float64
}

// LastServerType is on the second page of the 31, at the usual size of a page.
const LastServerType = "ccx63"

var (
	serverTypes = products(3, `cx23 cx33 cx43 cx53 cax11 cax21 cax31 cax41 cpx11 cpx21 cpx31 cpx41 cpx51 cpx12 cpx22 cpx32 cpx42 cpx52 cpx62
		cx22 cx32 cx42 cx52 ccx12 ccx22 ccx13 ccx23 ccx33 ccx43 ccx53 `+LastServerType)
	balancerTypes = products(6, "lb11 lb21 lb31")
)

const addressPrice, gigabytePrice, vat = 0.5, 0.05, 19

func products(step float64, names string) (list []product) {
	for i, name := range strings.Fields(names) {
		list = append(list, product{int64(i + 1), name, step * float64(i+1)})
	}
	return list
}

func (t product) architecture() string {
	if strings.HasPrefix(t.name, "cax") {
		return "arm"
	}
	return "x86"
}

// offeredIn keeps the cheap lines of servers to Europe.
func (t product) offeredIn(l location) bool {
	return l.zone == "eu-central" || !strings.HasPrefix(t.name, "cx") && t.architecture() != "arm"
}

func price(net float64) object {
	return object{"net": fmt.Sprintf("%.10f", net), "gross": fmt.Sprintf("%.16f", net*(100+vat)/100)}
}

func (t product) prices() (list []object) {
	for _, l := range locations {
		if t.offeredIn(l) {
			list = append(list, object{
				"location": l.name, "price_monthly": price(t.monthly), "price_hourly": price(t.monthly / 625), "included_traffic": 1 << 40, "price_per_tb_traffic": price(1),
			})
		}
	}
	return list
}

func (t product) renderPrices() object {
	return object{"id": t.id, "name": t.name, "prices": t.prices()}
}

const serverDisk = 40

func (p *project) renderServerType(t product) object {
	var offers []object
	for _, l := range locations {
		if offer := (object{"id": l.id, "name": l.name, "deprecation": nil}); t.offeredIn(l) {
			if offers = append(offers, offer); p.options.ShowsSoldOut {
				offer["available"] = !slices.Contains(p.options.SoldOut, t.name)
			}
		}
	}
	return object{
		"id": t.id, "name": t.name, "description": t.name, "architecture": t.architecture(), "cores": 2, "memory": 4, "disk": serverDisk,
		"cpu_type": "shared", "storage_type": "local", "deprecated": false, "deprecation": nil, "prices": t.prices(), "locations": offers,
	}
}

func (t product) renderBalancerType() object {
	return object{
		"id": t.id, "name": t.name, "description": t.name, "deprecated": nil, "prices": t.prices(),
		"max_connections": 10000, "max_services": mostServices, "max_targets": mostTargets, "max_assigned_certificates": 10,
	}
}

type image struct {
	id                 int64
	name, architecture string
	disk               int
}

// The snapshots, which have no names. The first boots nothing, and the second fits no server's disk.
const (
	InertImage = "9001"
	HugeImage  = "9002"
)

var images = []image{
	{1, "debian-12", "x86", 5}, {2, "debian-12", "arm", 5}, {3, "ubuntu-24.04", "x86", 5}, {4, "ubuntu-24.04", "arm", 5},
	{5, "ubuntu-26.04", "x86", 5}, {6, "ubuntu-26.04", "arm", 5}, {9001, "", "x86", 5}, {9002, "", "x86", 500},
}

func (i image) kind() string {
	if i.name == "" {
		return "snapshot"
	}
	return "system"
}

func (i image) render() object {
	return object{
		"id": i.id, "name": orNull(i.name), "description": i.name, "type": i.kind(), "architecture": i.architecture, "status": "available", "disk_size": i.disk,
		"os_flavor": "unknown", "os_version": nil, "image_size": nil, "bound_to": nil, "created": "2026-01-01T00:00:00Z", "created_from": nil,
		"deleted": nil, "deprecated": nil, "labels": object{}, "protection": object{"delete": false},
	}
}

func answersTo(word, name string, id int64) bool {
	return word == name && name != "" || word == strconv.FormatInt(id, 10)
}

func pick[T any](what, word string, items []T, fits func(T) bool) T {
	i := slices.IndexFunc(items, fits)
	require(i >= 0, invalid, "%s %q not found", what, word)
	return items[i]
}

func locationOf(word string) location {
	return pick("location", word, locations, func(l location) bool { return answersTo(word, l.name, l.id) })
}

func productOf(word string, among []product) product {
	return pick("type", word, among, func(t product) bool { return answersTo(word, t.name, t.id) })
}

func each[T any](items []T, render func(T) object) []object {
	shown := []object{}
	for _, item := range items {
		shown = append(shown, render(item))
	}
	return shown
}

var catalogRoutes = map[string]handler{
	"GET /locations":    func(c *call) (int, object) { return page(c, "locations", locations, location.render) },
	"GET /server_types": func(c *call) (int, object) { return page(c, "server_types", serverTypes, c.renderServerType) },
	"GET /load_balancer_types": func(c *call) (int, object) {
		return page(c, "load_balancer_types", balancerTypes, product.renderBalancerType)
	},
	"GET /images": func(c *call) (int, object) {
		kinds := c.URL.Query()["type"]
		return page(c, "images", slices.DeleteFunc(slices.Clone(images), func(i image) bool { return len(kinds) > 0 && !slices.Contains(kinds, i.kind()) }), image.render)
	},
	"GET /images/{id}": func(c *call) (int, object) {
		i := slices.IndexFunc(images, func(i image) bool { return answersTo(c.PathValue("id"), "", i.id) })
		if i < 0 {
			panic(refuse(http.StatusNotFound, "not_found", "image not found"))
		}
		return http.StatusOK, object{"image": images[i].render()}
	},
	"GET /pricing": func(*call) (int, object) {
		addresses := func(kind string, monthly float64) object {
			return object{"type": kind, "prices": each(locations, func(l location) object {
				return object{"location": l.name, "price_monthly": price(monthly), "price_hourly": price(monthly / 625)}
			})}
		}
		return http.StatusOK, object{"pricing": object{
			"currency": "EUR", "vat_rate": fmt.Sprint(vat, ".00"), "server_types": each(serverTypes, product.renderPrices), "load_balancer_types": each(balancerTypes, product.renderPrices),
			"primary_ips": []object{addresses("ipv6", 0), addresses("ipv4", addressPrice)}, "volume": object{"price_per_gb_month": price(gigabytePrice)},
			"floating_ip": object{"price_monthly": price(3)}, "floating_ips": []object{}, "image": object{"price_per_gb_month": price(0.01)}, "server_backup": object{"percentage": "20.00"},
		}}
	},
}
