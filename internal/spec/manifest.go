package spec

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec/source"
)

// Manifest is the text of a file in kOps's v1alpha2 format.
type Manifest struct {
	// Name is what messages call it. Relative paths in it start from this name's folder.
	Name string
	Text string
	// Generated marks a text that the user never saw, so that messages point at none of its lines.
	Generated bool
}

// ReadManifests reads files; "-" is stdin.
func ReadManifests(paths []string, stdin io.Reader) ([]Manifest, error) {
	if len(paths) == 0 {
		return nil, errors.New("no manifest given; name one with -f")
	}
	files, faults := make([]Manifest, len(paths)), make([]error, len(paths))
	for i, path := range paths {
		if files[i].Name = path; path == "-" {
			files[i].Name = "<stdin>"
			files[i].Text, faults[i] = source.Read(files[i].Name, stdin)
		} else {
			files[i].Text, faults[i] = readManifest(path)
		}
	}
	return files, errors.Join(faults...)
}

func readManifest(path string) (string, error) {
	switch info, err := os.Stat(path); {
	case err != nil && strings.Contains(path, "://"):
		return "", errors.New("-f takes no URL; download the manifest, or pipe it to `-f -`")
	case err == nil && info.IsDir():
		return "", fmt.Errorf("%s is a folder; give each of its manifests with -f", path)
	}
	return source.ReadFile(path)
}

// LoadManifests reads one Cluster and the documents that go with it from files;
// "-" is stdin. The result is not yet defaulted or validated.
func LoadManifests(paths []string, stdin io.Reader) (Loaded, error) {
	files, err := ReadManifests(paths, stdin)
	if err != nil {
		return Loaded{}, err
	}
	loaded, err := ParseManifests(files...)
	if err == nil && !loaded.HasCluster() {
		return Loaded{}, fmt.Errorf("%s: no document of kind Cluster; add the file that holds it with another -f", strings.Join(paths, ", "))
	}
	return loaded, err
}

// ParseManifests is LoadManifests for texts, among which there need be no Cluster.
func ParseManifests(files ...Manifest) (Loaded, error) { return parseManifests("", files) }

// For reads documents again for the cluster that they are to join. What a group's
// settings mean depends on the cloud, which its own document does not name.
func (l Loaded) For(whole Config) (Loaded, error) {
	if l.HasCluster() || !whole.OnCloud() {
		return l, nil
	}
	return parseManifests(whole.Cluster.Spec.CloudProvider, l.files)
}

// Within returns the report on documents that have become part of a whole spec.
func (l Loaded) Within(whole Config) Loaded {
	if again, err := l.For(whole); err == nil {
		l = again
	}
	l.Config, l.Settings = whole, slices.Clone(l.Settings)
	l.ApplyWaivers()
	return l
}

// parseManifests judges the documents for the cloud that their Cluster names, or else for the given one.
func parseManifests(cloud string, files []Manifest) (Loaded, error) {
	m := manifests{cloud: cloud, Loaded: Loaded{Origins: map[string]Origin{}, WaiveIn: "spec.waive in the Cluster document", files: files}}
	documents := make([][]*source.Node, len(files))
	for i, file := range files {
		var err error
		documents[i], err = file.documents()
		m.fail(err)
		for _, document := range documents[i] {
			if document.Get("kind").Text == kindCluster {
				m.cloud = document.Get("spec").Get("cloudProvider").Text
			}
		}
	}
	for i, file := range files {
		for _, document := range documents[i] {
			m.fail(m.add(document, file))
		}
	}
	if len(m.faults) == 0 && m.HasCluster() {
		m.relateGroups()
	}
	if err := joinFaults(m.faults); err != nil {
		return Loaded{}, err
	}
	m.ApplyWaivers()
	return m.Loaded, nil
}

// HasCluster reports whether the manifests had a document of kind Cluster.
func (l Loaded) HasCluster() bool { return l.Config.Cluster.Kind != "" }

// Reload returns the report on a Config that came from no file, such as a stored one.
func (c Config) Reload() (Loaded, error) {
	text, err := c.YAML()
	if err != nil {
		return Loaded{}, err
	}
	loaded, err := ParseManifests(Manifest{Name: "<spec of " + c.Name() + ">", Text: string(text)})
	loaded.Config = c // The text has no passwords.
	return loaded, err
}

func (m Manifest) documents() ([]*source.Node, error) {
	documents, err := source.ParseYAML(m.Name, m.Text, source.RefuseDuplicates)
	if err != nil && strings.Contains(m.Text, "{{") {
		return nil, fmt.Errorf("%w; if this file is a template, render it first with `slipway toolbox template`", err)
	}
	if len(documents) == 1 && documents[0].Kind == source.List {
		documents = documents[0].Items // As `get -o json` prints them.
	}
	if err == nil && len(documents) == 0 {
		return nil, fmt.Errorf("%s: holds no document", m.Name)
	}
	return documents, err
}

// joinFaults keeps a file that is wrong on every line from flooding the screen.
func joinFaults(faults []error) error {
	const most = 50
	if len(faults) > most {
		faults = append(faults[:most:most], fmt.Errorf("and %d more", len(faults)-most))
	}
	return errors.Join(faults...)
}

type manifests struct {
	Loaded
	cloud   string
	cluster *source.Node
	hosts   int
	faults  []error
}

func (m *manifests) fail(err error) {
	if err != nil {
		m.faults = append(m.faults, err)
	}
}

// add reads one document of a file.
func (m *manifests) add(document *source.Node, file Manifest) error {
	dir := filepath.Dir(file.Name)
	kind, version := document.Get("kind"), document.Get("apiVersion")
	if kind.Kind != source.Scalar {
		return document.Errorf("this document has no kind; a manifest holds a Cluster and its InstanceGroups, and an inventory is given with -i")
	}
	root := place{Position: document.Position}
	d := &decoder{cloud: m.cloud, schema: schemasOf(m.cloud)[kind.Text], origins: map[string]Origin{}}
	if _, known := schemas()[kind.Text]; !known {
		if nearest, likely := source.Nearest(kind.Text, Kinds); likely || version.Text == APIVersion {
			return kind.Errorf("unknown kind %q; did you mean %q?", kind.Text, nearest)
		}
		written, _ := valueOf(document).(map[string]any)
		d.report(root.below(source.Entry{Position: kind.Position, Key: kind.Text}), document, otherKind)
		m.Settings, m.Config.Others = append(m.Settings, d.settings...), append(m.Config.Others, written)
		return nil
	}
	if version.Text != APIVersion && version.Text != oldAPIVersion {
		return version.Errorf("apiVersion %q is not supported; use %s", version.Text, APIVersion)
	}
	if m.hosts += len(document.Get("spec").Get("hosts").Items); m.hosts > MaxHosts {
		return document.Errorf("the cluster has more than the limit of %d machines", MaxHosts)
	}
	var err error
	written, _ := valueOf(document).(map[string]any)
	locate := func(path string) string { return path }
	switch kind.Text {
	case kindCluster:
		if m.cluster != nil {
			return document.Errorf("a second Cluster, after the one at %s; give one cluster at a time", m.cluster.Position)
		}
		m.cluster = document
		cluster := &m.Config.Cluster
		d.walk(root, document, reflect.ValueOf(cluster).Elem())
		d.translateCluster(cluster, document.Get("spec"), dir)
		cluster.Kept, err = keptOf(written, typedCluster(*cluster))
		d.origins["groups"] = Origin{Position: document.Position, Name: "instance groups"}
	case kindInstanceGroup:
		var group InstanceGroup
		d.walk(root, document, reflect.ValueOf(&group).Elem())
		d.translateGroup(&group, dir)
		group.Kept, err = keptOf(written, typedGroup(group))
		m.Config.Groups = append(m.Config.Groups, group)
		locate = func(path string) string { return strings.TrimSpace(GroupPath(group.Metadata.Name, path)) }
	case kindSSHCredential:
		var credential SSHCredential
		d.walk(root, document, reflect.ValueOf(&credential).Elem())
		credential.APIVersion = APIVersion
		credential.Kept, err = keptOf(written, typedCredential(credential))
		m.Config.SSHCredentials = append(m.Config.SSHCredentials, credential)
		locate = func(path string) string { return credentialPath(len(m.Config.SSHCredentials)-1, path) }
	}
	if file.Generated {
		d.forgetLines()
	}
	for path, origin := range d.origins {
		m.Origins[locate(path)] = origin
	}
	m.Settings, m.faults = append(m.Settings, d.settings...), append(m.faults, d.faults...)
	return err
}

var otherKind = field{status: Refused, choice: true, reason: "Slipway reads only Cluster, InstanceGroup and SSHCredential documents; apply other objects with kubectl"}

func credentialPath(i int, field string) string { return fmt.Sprintf("SSHCredential[%d] %s", i, field) }

// relateGroups does what needs both the cluster and its groups.
func (m *manifests) relateGroups() {
	for _, group := range m.Config.Groups {
		if owner, ok := group.Metadata.Labels[clusterLabel]; ok && owner != m.Config.Name() {
			at, _ := m.origin(GroupPath(group.Metadata.Name, "metadata.labels."+clusterLabel))
			m.fail(at.Errorf("instance group %q belongs to cluster %q, but the Cluster is %q; correct the label %s",
				group.Metadata.Name, owner, m.Config.Name(), clusterLabel))
		}
	}
	defaulted := m.Config
	defaulted.SetDefaults()
	cloud := defaulted.Cluster.Spec.CloudProvider
	if cloud == CloudAWS {
		m.relateOnAWS(defaulted)
	}
	unreached := func(s *Setting) bool {
		return slices.ContainsFunc(defaulted.Groups, func(g InstanceGroup) bool {
			at := m.Origins[GroupPath(g.Metadata.Name, s.Path)]
			return at.File == s.File && at.Line == s.Line && g.expectsScaling()
		})
	}
	for i := range m.Settings {
		switch s := &m.Settings[i]; {
		case s.Status != Applied:
		case cloud == CloudMetal && (s.Path == "spec.minSize" || s.Path == "spec.maxSize"):
			s.Status, s.Reason = Ignored, "the size of a group is the number of its hosts"
		case cloud == CloudLocal && s.Path == "spec.maxSize" && unreached(s):
			s.Status, s.Reason = Ignored, "a local group has minSize machines, or this many if minSize is left out"
		case cloud == CloudLocal && strings.HasPrefix(s.Path, "spec.ssh."):
			s.Status, s.Reason = Ignored, "the local provider sets up its own access to its machines"
		}
	}
}
