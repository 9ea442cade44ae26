package aws

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	policyVersion = "2012-10-17"
	// inlinePolicyLimit is for all inline policies of a role together. White space does not count.
	inlinePolicyLimit = 10240
)

// statement is one rule of an IAM policy.
type statement struct {
	Effect    string
	Action    []string
	Resource  []string          `json:",omitempty"`
	Principal map[string]string `json:",omitempty"`
	// Condition holds values by operator and key. All must hold.
	Condition map[string]map[string][]string `json:",omitempty"`
}

// allow takes the actions of one service, separated by spaces.
func allow(service, actions string, resources ...string) statement {
	s := statement{Effect: "Allow", Resource: resources}
	for action := range strings.FieldsSeq(actions) {
		s.Action = append(s.Action, service+":"+action)
	}
	return s
}

func deny(service, actions string, resources ...string) statement {
	s := allow(service, actions, resources...)
	s.Effect = "Deny"
	return s
}

func (s statement) when(operator, key string, values ...string) statement {
	if s.Condition == nil {
		s.Condition = map[string]map[string][]string{}
	}
	if s.Condition[operator] == nil {
		s.Condition[operator] = map[string][]string{}
	}
	s.Condition[operator][key] = values
	return s
}

func (s statement) ifTagged(key string) statement {
	return s.when("Null", "aws:ResourceTag/"+key, "false")
}

func (s statement) unlessTagged(key string) statement {
	return s.when("Null", "aws:ResourceTag/"+key, "true")
}

// inPolicy keeps a name from being read as a pattern or a variable.
var inPolicy = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}").Replace

// policyOf returns the canonical text of a policy.
func policyOf[S any](statements []S) string {
	text, _ := json.Marshal(map[string]any{"Version": policyVersion, "Statement": statements})
	return canonicalPolicy(string(text))
}

// storedPolicy returns the canonical text of a policy as IAM's API gives it.
func storedPolicy(document string) string {
	if decoded, err := url.PathUnescape(document); err == nil && !json.Valid([]byte(document)) {
		document = decoded
	}
	return canonicalPolicy(document)
}

// canonicalPolicy gives policies that differ only in their spelling the same text.
func canonicalPolicy(text string) string {
	var parsed any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&parsed) != nil {
		return text
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if encoder.Encode(canonicalValue(parsed)) != nil {
		return text
	}
	return out.String()
}

// canonicalValue sorts each list of strings, and unwraps a list of one.
func canonicalValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, entry := range value {
			value[key] = canonicalValue(entry)
		}
	case []any:
		var words []string
		for i, entry := range value {
			if word, ok := entry.(string); ok {
				words = append(words, word)
			}
			value[i] = canonicalValue(entry)
		}
		if len(words) == len(value) && len(words) > 0 {
			if words = slices.Compact(slices.Sorted(slices.Values(words))); len(words) == 1 {
				return words[0]
			}
			return words
		}
	}
	return value
}

func policySize(text string) (size int) {
	for _, r := range text {
		if !unicode.IsSpace(r) {
			size++
		}
	}
	return size
}
