package addons

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/internal/spec"
)

func TestTheUnitHasThePodsRights(t *testing.T) {
	for _, cloud := range []string{spec.CloudOpenStack, spec.CloudHetzner} {
		content, err := os.ReadFile("../../deploy/" + cloud + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		var unit []string
		for _, item := range cloudControllerAccess(spec.ClusterSpec{CloudProvider: cloud}) {
			text, _ := yaml.Marshal(item)
			unit = append(unit, string(text))
		}
		rulesOf := func(documents []string) map[string]any {
			rules := map[string]any{}
			for _, document := range documents {
				var item struct {
					Kind  string
					Rules any
				}
				if err := yaml.Unmarshal([]byte(document), &item); err != nil {
					t.Fatal(err)
				} else if item.Rules != nil {
					rules[item.Kind] = item.Rules
				}
			}
			return rules
		}
		if diff := cmp.Diff(rulesOf(strings.Split(string(content), "\n---\n")), rulesOf(unit)); diff != "" || len(rulesOf(unit)) != 2 {
			t.Errorf("%s: %s", cloud, diff)
		}
	}
}
