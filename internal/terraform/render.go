package terraform

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/slipway/slipway/internal/plan"
)

const (
	dataFolder      = "data"
	requiredVersion = ">= 0.15.0"
)

// renderer turns one module into files.
type renderer struct {
	Module
	// taken is what the user's own files declare, which Terraform would refuse to see twice.
	taken     declarations
	addresses map[plan.Key]string
	body      *hclwrite.Body
	// data has the files of data/, by name.
	data map[string][]byte
}

// render returns kubernetes.tf, and the files of data/ by name.
func (m Module) render(taken declarations) (main []byte, data map[string][]byte, err error) {
	file := hclwrite.NewEmptyFile()
	r := &renderer{Module: m, taken: taken, addresses: map[plan.Key]string{}, body: file.Body(), data: map[string][]byte{}}
	for _, part := range []func() error{r.address, r.outputs, r.providers, r.resources, r.requirements} {
		if err := part(); err != nil {
			return nil, nil, err
		}
	}
	return hclwrite.Format(append([]byte(m.Header.text()), file.Bytes()...)), r.data, nil
}

func (r *renderer) address() error {
	owners := map[string]plan.Key{}
	for _, resource := range r.Resources {
		kind := r.Types[resource.Kind]
		if kind.Name == "" {
			return fmt.Errorf("internal error, please report it: %s has no Terraform type", resource.Key)
		}
		address := kind.Name + "." + sanitize(resource.Name)
		if kind.Data {
			address = "data." + address
		}
		if other, twice := owners[address]; twice {
			return fmt.Errorf("%s and %s would both be %s in Terraform; rename one of them in the manifest", other, resource.Key, address)
		}
		if file, twice := r.taken[address]; twice {
			return fmt.Errorf("%s declares %s, which is the address of %s; rename it there, or use another --out", file, address, resource.Key)
		}
		owners[address], r.addresses[resource.Key] = resource.Key, address
	}
	return nil
}

// block starts a block at the top level.
func (r *renderer) block(kind string, labels ...string) *hclwrite.Body {
	r.body.AppendNewline()
	return r.body.AppendNewBlock(kind, labels).Body()
}

func (r *renderer) outputs() error {
	values, owners := map[string]any{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.Outputs)) {
		short := sanitize(name)
		if other, twice := owners[short]; twice {
			return fmt.Errorf("the outputs %s and %s would both be %s in Terraform; rename what one of them is named after in the manifest", other, name, short)
		}
		values[short], owners[short] = r.Outputs[name], name
	}
	names := slices.Sorted(maps.Keys(values))
	var locals *hclwrite.Body
	for _, name := range names {
		if r.taken["local."+name] != "" {
			continue
		}
		if locals == nil {
			locals = r.block("locals")
		}
		if err := r.set(locals, name, values[name]); err != nil {
			return fmt.Errorf("internal error, please report it: output %w", err)
		}
	}
	for _, name := range names {
		if r.taken["output."+name] != "" {
			continue
		}
		if err := r.set(r.block("output", name), "value", values[name]); err != nil {
			return fmt.Errorf("internal error, please report it: output %s: %w", name, err)
		}
	}
	return nil
}

func (r *renderer) providers() error {
	for _, alias := range slices.Sorted(maps.Keys(r.Provider.Configurations)) {
		if r.taken["provider."+r.Provider.Name+"."+alias] != "" {
			continue
		}
		arguments := plan.Fields{"alias": alias}
		maps.Copy(arguments, r.Provider.Configurations[alias])
		if err := r.arguments(r.block("provider", r.Provider.Name), arguments); err != nil {
			return fmt.Errorf("provider %s: %w", r.Provider.Name, err)
		}
	}
	return nil
}

func (r *renderer) requirements() error {
	body := r.block("terraform")
	body.SetAttributeRaw("required_version", quote(requiredVersion))
	if r.taken["required_providers"] != "" {
		return nil
	}
	return r.set(body.AppendNewBlock("required_providers", nil).Body(), r.Provider.Name,
		map[string]string{"source": r.Provider.Source, "version": r.Provider.Version})
}

func (r *renderer) resources() error {
	sorted := slices.SortedFunc(slices.Values(r.Resources), func(a, b plan.Resource) int {
		return strings.Compare(r.addresses[a.Key], r.addresses[b.Key])
	})
	for _, resource := range sorted {
		if err := r.resource(resource); err != nil {
			return fmt.Errorf("cannot write %s for Terraform: %w", resource.Key, err)
		}
	}
	return nil
}

func (r *renderer) resource(resource plan.Resource) error {
	kind := r.Types[resource.Kind]
	arguments := plan.Fields{}
	maps.Copy(arguments, resource.Inputs)
	maps.Copy(arguments, resource.Fields)
	if kind.Adapt != nil {
		kind.Adapt(arguments)
	}
	if err := r.moveToFiles(kind, resource.Name, arguments); err != nil {
		return err
	}
	spreadMaps(kind, arguments)

	var needs []any
	for _, key := range resource.Needs {
		address, described := r.addresses[key]
		if !described {
			return fmt.Errorf("it needs %s, which is not described", key)
		}
		needs = append(needs, expression(address))
	}
	arguments["depends_on"] = needs
	if kind.Alias != "" {
		arguments["provider"] = expression(r.Provider.Name + "." + kind.Alias)
	}
	if kind.CreateBeforeDestroy {
		arguments["lifecycle.0.create_before_destroy"] = true
	}
	var ignored []any
	for _, name := range kind.IgnoreChanges {
		ignored = append(ignored, expression(name))
	}
	arguments["lifecycle.0.ignore_changes"] = ignored
	block := "resource"
	if kind.Data {
		block = "data"
	}
	return r.arguments(r.block(block, kind.Name, sanitize(resource.Name)), arguments)
}

func (r *renderer) moveToFiles(kind Type, resource string, arguments plan.Fields) error {
	for field, encoding := range kind.Files {
		content := arguments.String(field)
		if content == "" {
			continue
		}
		name := notInFileName.ReplaceAllString(kind.Name+"_"+resource+"_"+field, "_")
		if _, twice := r.data[name]; twice {
			return fmt.Errorf("another resource has the file %s/%s too; rename one of them in the manifest", dataFolder, name)
		}
		r.data[name] = []byte(content)
		arguments[field] = expression(fmt.Sprintf(`%s("${path.module}/%s/%s")`, encoding, dataFolder, name))
	}
	return nil
}

func spreadMaps(kind Type, arguments plan.Fields) {
	for field, blocks := range kind.Blocks {
		entries := arguments.Map(field)
		delete(arguments, field)
		for i, key := range slices.Sorted(maps.Keys(entries)) {
			block := fmt.Sprintf("%s.%d.", blocks.Block, i)
			arguments[block+"key"], arguments[block+"value"] = key, required(entries[key])
			for name, value := range blocks.With {
				arguments[block+name] = value
			}
		}
	}
}
