package cloud

import (
	"math"
	"slices"
)

// Price is what something costs in a month, without traffic.
type Price struct {
	Currency string `json:"currency"`
	// Net is without VAT, and Gross with the account's.
	Net   float64     `json:"net"`
	Gross float64     `json:"gross"`
	Items []PriceItem `json:"items"`
}

// PriceItem is the part of a price for Count things that are alike.
type PriceItem struct {
	What  string  `json:"what"`
	Count int     `json:"count"`
	Net   float64 `json:"net"`
}

// Add counts one more thing.
func (p *Price) Add(what string, net, gross float64) {
	i := slices.IndexFunc(p.Items, func(item PriceItem) bool { return item.What == what })
	if i < 0 {
		i, p.Items = len(p.Items), append(p.Items, PriceItem{What: what})
	}
	// Prices have four decimals. Rounding keeps the noise of binary fractions out of the sums.
	sum := func(a, b float64) float64 { return math.Round((a+b)*1e4) / 1e4 }
	p.Items[i].Count++
	p.Items[i].Net, p.Net, p.Gross = sum(p.Items[i].Net, net), sum(p.Net, net), sum(p.Gross, gross)
}
