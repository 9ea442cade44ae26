package terraform

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/slipway/slipway/internal/plan"
)

type (
	// expression is HCL that this package has put together from sanitised names.
	expression string
	// required is a string that is written even if it is empty.
	required string
)

// arguments writes the plain arguments, then the nested blocks, each in the order of their names.
func (r *renderer) arguments(body *hclwrite.Body, arguments plan.Fields) error {
	nested := map[string]map[int]plan.Fields{}
	for _, path := range slices.Sorted(maps.Keys(arguments)) {
		value := arguments[path]
		if strings.HasPrefix(path, "_") || isUnset(value) {
			continue
		}
		parts := strings.SplitN(path, ".", 3)
		if !hclsyntax.ValidIdentifier(parts[0]) {
			return fmt.Errorf("%q cannot be the name of an argument", path)
		}
		if len(parts) == 1 {
			if err := r.set(body, path, value); err != nil {
				return err
			}
			continue
		}
		index, err := strconv.Atoi(parts[1])
		if err != nil || len(parts) == 2 {
			return fmt.Errorf("%q is not of the form BLOCK.INDEX.ARGUMENT", path)
		}
		if nested[parts[0]] == nil {
			nested[parts[0]] = map[int]plan.Fields{}
		}
		if nested[parts[0]][index] == nil {
			nested[parts[0]][index] = plan.Fields{}
		}
		nested[parts[0]][index][parts[2]] = value
	}
	for _, name := range slices.Sorted(maps.Keys(nested)) {
		for _, index := range slices.Sorted(maps.Keys(nested[name])) {
			if err := r.arguments(body.AppendNewBlock(name, nil).Body(), nested[name][index]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func isUnset(value any) bool {
	switch value := value.(type) {
	case string:
		return value == ""
	case []string:
		return len(value) == 0
	case []any:
		return len(value) == 0
	case map[string]string:
		return len(value) == 0
	}
	return false
}

func (r *renderer) set(body *hclwrite.Body, name string, value any) error {
	tokens, err := r.tokens(value)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	body.SetAttributeRaw(name, tokens)
	return nil
}

func (r *renderer) tokens(value any) (hclwrite.Tokens, error) {
	switch value := value.(type) {
	case string:
		return quote(value), nil
	case required:
		return quote(string(value)), nil
	case bool:
		return hclwrite.TokensForValue(cty.BoolVal(value)), nil
	case int:
		return hclwrite.TokensForValue(cty.NumberIntVal(int64(value))), nil
	case expression:
		return hclwrite.TokensForIdentifier(string(value)), nil
	case plan.Ref:
		address, described := r.addresses[value.Key]
		if !described {
			return nil, fmt.Errorf("it refers to %s, which is not described", value.Key)
		}
		if value.Attr == "" {
			value.Attr = "id"
		}
		return r.tokens(expression(address + "." + value.Attr))
	case PrefixLength:
		prefix, err := r.tokens(plan.Ref(value))
		if err != nil {
			return nil, err
		}
		return r.tokens(expression(fmt.Sprintf(`try(tonumber(split("/", %s)[1]), null)`, prefix.Bytes())))
	case map[string]string:
		var entries []hclwrite.ObjectAttrTokens
		for _, key := range slices.Sorted(maps.Keys(value)) {
			entries = append(entries, hclwrite.ObjectAttrTokens{Name: quote(key), Value: quote(value[key])})
		}
		return hclwrite.TokensForObject(entries), nil
	case []string:
		members := make([]any, len(value))
		for i, member := range value {
			members[i] = member
		}
		return r.tokens(members)
	case []any:
		return r.setOf(value)
	}
	return nil, fmt.Errorf("it is a %T", value)
}

func (r *renderer) setOf(values []any) (hclwrite.Tokens, error) {
	members := make([]hclwrite.Tokens, len(values))
	for i, value := range values {
		var err error
		if members[i], err = r.tokens(value); err != nil {
			return nil, err
		}
	}
	compare := func(a, b hclwrite.Tokens) int { return bytes.Compare(a.Bytes(), b.Bytes()) }
	slices.SortFunc(members, compare)
	return hclwrite.TokensForTuple(slices.CompactFunc(members, func(a, b hclwrite.Tokens) bool { return compare(a, b) == 0 })), nil
}

// quote writes text so that Terraform takes none of it for a template.
func quote(text string) hclwrite.Tokens { return hclwrite.TokensForValue(cty.StringVal(text)) }
