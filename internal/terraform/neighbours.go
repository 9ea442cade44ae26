package terraform

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

// declarations has the file that declares each of output.NAME, local.NAME,
// provider.NAME.ALIAS, required_providers, and the addresses of resources and data sources.
type declarations map[string]string

var (
	topLevel = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "data", LabelNames: []string{"type", "name"}},
		{Type: "locals"},
		{Type: "output", LabelNames: []string{"name"}},
		{Type: "provider", LabelNames: []string{"name"}},
		{Type: "resource", LabelNames: []string{"type", "name"}},
		{Type: "terraform"},
	}}
	inTerraform = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "required_providers"}}}
)

// neighbours reads the other configuration files of a folder. Override files
// are not among them, since those add to what kubernetes.tf declares.
func (m Module) neighbours(folder string) (declarations, error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := declarations{}
	for _, entry := range entries {
		if entry.IsDir() || !isNeighbour(entry.Name()) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		blocks, err := blocksOf(path)
		if err != nil {
			return nil, fmt.Errorf("cannot tell what %s declares beside %s: %w", path, FileName, err)
		}
		for _, block := range blocks {
			if err := m.note(found, path, block); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

func isNeighbour(name string) bool {
	plain := strings.TrimSuffix(name, ".json")
	extension := filepath.Ext(plain)
	stem := strings.TrimSuffix(plain, extension)
	return (extension == ".tf" || extension == ".tofu") && name != FileName && !strings.HasPrefix(name, ".") &&
		stem != "override" && !strings.HasSuffix(stem, "_override")
}

// blocksOf returns what it can make out in a file. Mistakes in it are for Terraform to report.
func blocksOf(path string) (hcl.Blocks, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file *hcl.File
	if strings.HasSuffix(path, ".json") {
		file, _ = json.Parse(content, path)
	} else {
		file, _ = hclsyntax.ParseConfig(content, path, hcl.InitialPos)
	}
	top, _, _ := file.Body.PartialContent(topLevel)
	return top.Blocks, nil
}

func (m Module) note(found declarations, path string, block *hcl.Block) error {
	switch block.Type {
	case "locals":
		attributes, _ := block.Body.JustAttributes()
		for name := range attributes {
			found["local."+name] = path
		}
	case "terraform":
		if inner, _, _ := block.Body.PartialContent(inTerraform); len(inner.Blocks) > 0 {
			found["required_providers"] = path
		}
	case "provider":
		alias := literal(block.Body, "alias")
		found["provider."+block.Labels[0]+"."+alias] = path
		// The cluster's resources will be made with the user's block.
		wanted, region := m.Provider.Configurations[alias].String("region"), literal(block.Body, "region")
		if block.Labels[0] == m.Provider.Name && wanted != "" && region != "" && region != wanted {
			return fmt.Errorf("%s:%d: this provider has the region %s, but the cluster needs it in %s; give it an alias of its own, or use another --out",
				path, block.DefRange.Start.Line, region, wanted)
		}
	case "resource":
		found[strings.Join(block.Labels, ".")] = path
	default:
		found[block.Type+"."+strings.Join(block.Labels, ".")] = path
	}
	return nil
}

// literal returns an argument if it is a plain string, or else "".
func literal(body hcl.Body, name string) string {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	attribute, set := content.Attributes[name]
	if !set {
		return ""
	}
	value, problems := attribute.Expr.Value(&hcl.EvalContext{})
	if problems.HasErrors() || !value.IsKnown() || value.IsNull() || value.Type() != cty.String {
		return ""
	}
	return value.AsString()
}
