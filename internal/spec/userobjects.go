package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/internal/spec/source"
)

// Addon holds Kubernetes objects of the user's, which are applied with Slipway's own.
type Addon struct {
	// Manifest is a file. It is read into Content with the spec, so that the stored spec needs it no more.
	Manifest string `json:"manifest,omitempty"`
	Content  string `json:"content,omitempty"`
}

// UserObject is one object of an Addon.
type UserObject struct {
	APIVersion, Kind, Namespace, Name string
	Whole                             map[string]any
	line                              int
}

var documentStart = regexp.MustCompile(`(?m)^---(?:[ \t]+(?:#.*)?)?\r?$`)

// Objects reads the content as kubectl would. An error has the line, and none of the values, which may be a Secret's.
func (a Addon) Objects() (objects []UserObject, err error) {
	before := 0
	for _, document := range documentStart.Split(a.Content, -1) {
		line := before + 1 + strings.Count(document[:len(document)-len(strings.TrimLeft(document, " \r\n"))], "\n")
		data, err := yaml.YAMLToJSONStrict([]byte(document))
		if err != nil {
			return nil, yamlFault(err, before, line)
		}
		if hasMore(document) {
			return nil, fmt.Errorf("line %d: several documents start here; put a line with only --- between them", line)
		}
		before += strings.Count(document, "\n")
		var value any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		if objects, err = appendObjects(objects, value, line); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	return objects, nil
}

// hasMore reports whether something follows the first document, which alone is converted.
func hasMore(text string) bool {
	var document yamlv3.Node
	decoder := yamlv3.NewDecoder(strings.NewReader(text))
	return decoder.Decode(&document) == nil && !errors.Is(decoder.Decode(&document), io.EOF)
}

var yamlLine = regexp.MustCompile(`line (\d+): ([^\n]*)`)

func yamlFault(err error, before, start int) error {
	var line int
	if parts := yamlLine.FindStringSubmatch(err.Error()); parts != nil && json.Unmarshal([]byte(parts[1]), &line) == nil {
		return fmt.Errorf("line %d: %s; correct the YAML", before+line, parts[2])
	}
	return fmt.Errorf("line %d: the document that starts here is not YAML that JSON can express; correct it", start)
}

var (
	apiVersionForm = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$`)
	// objectNameForm is as lenient as any kind is, and keeps a name one part of a URL.
	objectNameForm = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.:@]*$`)
)

func appendObjects(objects []UserObject, value any, line int) (_ []UserObject, err error) {
	if value == nil {
		return objects, nil
	}
	o := UserObject{line: line}
	o.Whole, _ = value.(map[string]any)
	metadata, _ := o.Whole["metadata"].(map[string]any)
	o.APIVersion, _ = o.Whole["apiVersion"].(string)
	o.Kind, _ = o.Whole["kind"].(string)
	o.Name, _ = metadata["name"].(string)
	o.Namespace, _ = metadata["namespace"].(string)
	switch items, isList := o.Whole["items"].([]any); {
	case o.Kind == "Addons" && o.APIVersion == "":
		return nil, errors.New("this is one of kOps's channels; name the manifests that it lists instead")
	case o.Kind == "Kustomization" && strings.HasPrefix(o.APIVersion, "kustomize.config.k8s.io/"):
		return nil, errors.New("this is a kustomization; name a file with the output of `kubectl kustomize`")
	case o.Kind == "" || !apiVersionForm.MatchString(o.APIVersion):
		return nil, errors.New("not a Kubernetes object; each document needs an apiVersion and a kind")
	case isList && strings.HasSuffix(o.Kind, "List"):
		for _, item := range items {
			if objects, err = appendObjects(objects, item, line); err != nil {
				return nil, err
			}
		}
		return objects, nil
	case !objectNameForm.MatchString(o.Name) || o.Namespace != "" && !objectNameForm.MatchString(o.Namespace):
		return nil, fmt.Errorf("this %s needs a valid metadata.name, and namespace if it has one; generateName cannot be applied", source.Printable(o.Kind))
	}
	return append(objects, o), nil
}

func (v *validator) userObjects() {
	seen := map[[4]string]bool{}
	for i, addon := range v.Config.Cluster.Spec.Addons {
		path, file := fmt.Sprintf("spec.addons[%d].content", i), ""
		if addon.Manifest != "" {
			path, file = fmt.Sprintf("spec.addons[%d].manifest", i), addon.Manifest+": "
		}
		objects, err := addon.Objects()
		if err != nil {
			v.failf(path, "%s%v", file, err)
		} else if len(objects) == 0 && (addon.Content != "" || addon.Manifest == "") {
			v.failf(path, "%sholds no object; give manifest a file, or content some objects, or remove the entry", file)
		}
		for _, o := range objects {
			group, _, _ := strings.Cut(o.APIVersion, "/")
			key := [4]string{group, o.Kind, o.Namespace, o.Name}
			if seen[key] {
				v.failf(path, "%sline %d: %s %s is among the add-ons already; keep one", file, o.line, source.Printable(o.Kind), o.Name)
			}
			seen[key] = true
		}
	}
}

// readAddons refuses what is no file here, unless a stored spec has its content.
func (d *decoder) readAddons(addons []Addon, dir string) {
	for i := range addons {
		addon, path := &addons[i], fmt.Sprintf("spec.addons[%d].manifest", i)
		if addon.Manifest == "" {
			continue
		}
		if strings.Contains(addon.Manifest, "://") {
			d.revise(path, Refused, "Slipway reads no channel and no URL; download the manifest, and name its file", false)
			continue
		}
		d.resolvePath(path, &addon.Manifest, dir)
		content, err := source.ReadFile(addon.Manifest)
		switch _, absent := os.Stat(addon.Manifest); {
		case err == nil && content == "":
			d.revise(path, Refused, filepath.Base(addon.Manifest)+" is empty; remove the entry to have its objects removed", false)
		case err == nil:
			addon.Content = content
		case addon.Content == "" || !errors.Is(absent, fs.ErrNotExist):
			d.revise(path, Refused, fmt.Sprintf("%v; name a file of Kubernetes objects", err), false)
		}
	}
}
