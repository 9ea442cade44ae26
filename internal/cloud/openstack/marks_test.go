package openstack

import (
	"testing"

	"github.com/slipway/slipway/internal/cloud"
)

func TestMarksNeedTheWholeID(t *testing.T) {
	c := &cluster{Request: cloud.Request{ClusterID: "ab"}}
	for description, want := range map[string][2]bool{
		"Slipway cluster ab: main":              {true, true},
		"Slipway cluster ab: service/web/a":     {false, true},
		"Slipway cluster ab: router/inner":      {},
		"Slipway cluster ab: ":                  {},
		"Slipway cluster a: main":               {},
		"Slipway cluster abc: service/web/a":    {},
		"a copy of Slipway cluster ab: main":    {},
		"Slipway cluster x: Slipway cluster ab": {},
	} {
		for i, destroying := range []bool{false, true} {
			c.destroying = destroying
			if _, ours := c.markedOrService(description); ours != want[i] {
				t.Errorf("%q is ours: %v, when destroying is %v", description, ours, destroying)
			}
		}
	}
	if _, err := new(Provider).Destroy(t.Context(), cloud.Request{}, nil); err == nil {
		t.Error("a cluster with no ID was taken")
	}
}
