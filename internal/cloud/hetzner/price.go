package hetzner

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/plan"
)

// order is one thing that is to be paid for.
type order struct {
	what, location string
	// units is how many times the price counts.
	units int
}

const ipv4Order = "IPv4 address"

// price returns what the new resources of a plan cost in a month, or nil if it creates nothing that costs.
func (c *cluster) price(ctx context.Context, d *design, work *plan.Plan) (*cloud.Price, error) {
	orders := d.orders(work)
	if len(orders) == 0 {
		return nil, nil
	}
	var reply map[string]json.RawMessage
	if err := c.api.Read(ctx, "pricing", &reply); err != nil {
		return nil, err
	}
	pricing, err := api.Field[schema.Pricing](reply, "pricing")
	if err != nil {
		return nil, err
	}
	tariff, total := tariffOf(pricing), &cloud.Price{Currency: pricing.Currency}
	for _, o := range orders {
		each, what := tariff[order{o.what, o.location, 1}], o.what+" in "+o.location
		if o.what == kindVolume {
			each, what = pricing.Volume.PricePerGBPerMonth, fmt.Sprintf("volume of %d GB", o.units)
		}
		net, netErr := strconv.ParseFloat(each.Net, 64)
		gross, grossErr := strconv.ParseFloat(each.Gross, 64)
		if netErr != nil || grossErr != nil {
			return nil, fmt.Errorf("Hetzner lists none for %s", what)
		}
		total.Add(what, net*float64(o.units), gross*float64(o.units))
	}
	return total, nil
}

func (d *design) orders(work *plan.Plan) (orders []order) {
	created := map[plan.Key]bool{}
	for _, change := range work.Changes {
		created[change.Key] = change.Action == plan.Create
	}
	for _, r := range slices.DeleteFunc(slices.Clone(d.resources), func(r plan.Resource) bool { return !created[r.Key] }) {
		switch location := r.Fields.String(fieldLocation); r.Kind {
		case kindServer:
			orders = append(orders, order{kindServer + " " + r.Fields.String(serverTypeName), location, 1})
			if r.Fields.Bool(serverPublic) && r.Fields[serverPrimaryIP] == nil {
				orders = append(orders, order{ipv4Order, location, 1})
			}
		case kindAddress:
			orders = append(orders, order{ipv4Order, location, 1})
		case kindVolume:
			orders = append(orders, order{kindVolume, location, r.Fields.Int(volumeSize)})
		case kindBalancer:
			orders = append(orders, order{kindBalancer + " " + r.Fields.String(balancerType), r.Inputs.String(balancerLocation), 1})
		}
	}
	return orders
}

func tariffOf(pricing schema.Pricing) map[order]schema.Price {
	tariff := map[order]schema.Price{}
	for _, t := range pricing.ServerTypes {
		for _, p := range t.Prices {
			tariff[order{kindServer + " " + t.Name, p.Location, 1}] = p.PriceMonthly
		}
	}
	for _, t := range pricing.LoadBalancerTypes {
		for _, p := range t.Prices {
			tariff[order{kindBalancer + " " + t.Name, p.Location, 1}] = p.PriceMonthly
		}
	}
	for _, t := range slices.DeleteFunc(pricing.PrimaryIPs, func(t schema.PricingPrimaryIP) bool { return t.Type != "ipv4" }) {
		for _, p := range t.Prices {
			tariff[order{ipv4Order, p.Location, 1}] = p.PriceMonthly
		}
	}
	return tariff
}
