package aws

import (
	"cmp"
	"context"
	"maps"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

// providerVersions have every argument that the kinds use.
const providerVersions = ">= 5.0.0"

// Export writes the resources into a folder, as Terraform files. It makes no call.
func (p *Provider) Export(_ context.Context, inspection *cloud.Inspection, launch cloud.Launch, folder string) (bool, error) {
	d, err := designOf(inspection, launch)
	if err != nil {
		return false, err
	}
	return terraform.Write(folder, d.module())
}

func (d *design) module() terraform.Module {
	extra := d.spec.Target.Terraform
	m := terraform.Module{
		Header: terraform.Header{Cluster: d.name, ID: d.ClusterID, Region: d.facts.Region, StateStore: d.StateStore},
		Provider: terraform.Provider{
			Name: "aws", Source: "hashicorp/aws", Version: providerVersions,
			Configurations: map[string]plan.Fields{
				"":      providerArguments(d.facts.Region, extra.ProviderExtraConfig),
				"files": providerArguments(cmp.Or(d.Folder.Region, d.facts.Region), extra.FilesProviderExtraConfig),
			},
		},
		Types:   TerraformTypes(),
		Outputs: d.outputs(),
	}
	for _, r := range d.resources {
		r.Fields, r.Inputs = markedAsTerraforms(r.Fields), markedAsTerraforms(r.Inputs)
		m.Resources = append(m.Resources, r)
	}
	if id := d.spec.NetworkID; id != "" {
		m.Types[kindExistingVPC] = terraform.Type{Name: "aws_vpc", Data: true}
		m.Resources = append(m.Resources, plan.Resource{Key: d.vpcSource(), Fields: plan.Fields{"id": id}})
	}
	return m
}

func providerArguments(region string, extra map[string]string) plan.Fields {
	arguments := plan.Fields{"region": region}
	for name, value := range extra {
		arguments[name] = value
	}
	return arguments
}

// markedAsTerraforms leaves alone the tags that a launch template gives to instances, since those are never Terraform's.
func markedAsTerraforms(fields plan.Fields) plan.Fields {
	tags := maps.Clone(fields.Map("tags"))
	if tags == nil {
		return fields
	}
	tags[tagManagedBy] = managedByTerraform
	marked := maps.Clone(fields)
	marked["tags"] = tags
	return marked
}
