package kops

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// Mode says whether documents may be new to the store, or known to it.
type Mode int

// The modes of `create -f`, `replace -f` and `replace -f --force`.
const (
	Create Mode = iota
	Replace
	CreateOrReplace
)

// SplitPaths splits the values of -f at commas, as kOps does, unless a file has that whole name.
func SplitPaths(values []string) (paths []string) {
	for _, value := range values {
		if _, err := os.Stat(value); err == nil {
			paths = append(paths, value)
		} else {
			paths = append(paths, strings.Split(value, ",")...)
		}
	}
	return paths
}

// ClusterOf returns the cluster that documents belong to. named is the one given by flag, or "".
func ClusterOf(config spec.Config, named string) (string, error) {
	names := []string{config.Name()}
	for _, group := range config.Groups {
		names = append(names, group.Metadata.Labels[clusterLabel])
	}
	for _, credential := range config.SSHCredentials {
		names = append(names, credential.Metadata.Labels[clusterLabel])
	}
	names = distinct(names)
	switch {
	case len(names) > 1:
		return "", fmt.Errorf("the documents belong to several clusters (%s); give one cluster at a time", strings.Join(names, ", "))
	case len(names) == 1 && cmp.Or(named, names[0]) != names[0]:
		return "", fmt.Errorf("--name is %q, but the documents belong to %q; leave out --name, or change one of them", named, names[0])
	case len(names) == 1:
		return names[0], nil
	}
	return named, nil
}

// Merge returns the stored spec, which is nil for a new cluster, with the documents of
// files put in. It says what it did, one line for each document.
func Merge(stored *spec.Config, files spec.Loaded, mode Mode) (spec.Config, []string, error) {
	m := merger{mode: mode}
	var config spec.Config
	if stored != nil {
		config = *stored
	}
	files, err := files.For(config)
	if err != nil {
		return config, nil, err
	}
	if files.HasCluster() {
		m.note("cluster", files.Config.Name(), stored != nil)
		config.Cluster = files.Config.Cluster
	} else if stored == nil {
		return config, nil, errors.New("the cluster is not in the state store; store its Cluster document first, or give both with -f")
	}
	config.Groups = put(&m, "instancegroup", config.Groups, files.Config.Groups, func(g spec.InstanceGroup) string { return g.Metadata.Name })
	// As in kOps, `replace` also adds a key.
	if m.mode == Replace {
		m.mode = CreateOrReplace
	}
	config.SSHCredentials = put(&m, "sshcredential", config.SSHCredentials, files.Config.SSHCredentials, func(c spec.SSHCredential) string { return c.Metadata.Name })
	config.Others = put(&m, "object", config.Others, files.Config.Others, func(v spec.Values) string {
		return Document(v).Kind() + "/" + Document(v).Name()
	})
	if err := errors.Join(m.faults...); err != nil {
		return config, nil, err
	}
	return config, m.done, check(files.Within(config))
}

type merger struct {
	mode   Mode
	done   []string
	faults []error
}

func (m *merger) note(kind, name string, exists bool) {
	switch {
	case exists && m.mode == Create:
		m.faults = append(m.faults, fmt.Errorf("%s %q already exists; change it with `slipway replace -f`", kind, name))
	case !exists && m.mode == Replace:
		m.faults = append(m.faults, fmt.Errorf("%s %q does not exist; add --force to create it", kind, name))
	case exists:
		m.done = append(m.done, "Replaced "+kind+"/"+name)
	default:
		m.done = append(m.done, "Created "+kind+"/"+name)
	}
}

// put leaves a name that the files have twice in the list twice, for validation to find.
func put[T any](m *merger, kind string, stored, given []T, nameOf func(T) string) []T {
	merged, replaced := slices.Clone(stored), map[int]bool{}
	for _, item := range given {
		i := slices.IndexFunc(stored, func(other T) bool { return nameOf(other) == nameOf(item) })
		if m.note(kind, nameOf(item), i >= 0); i < 0 || replaced[i] {
			merged = append(merged, item)
		} else {
			merged[i], replaced[i] = item, true
		}
	}
	return merged
}

// Incomplete reports whether a spec still lacks its control plane or etcd. Documents
// may be stored one at a time, so that is no fault until the cluster is built.
func Incomplete(config spec.Config) bool {
	config.SetDefaults()
	var roles []spec.Role
	for _, group := range config.Groups {
		if len(group.Spec.Hosts) == 0 && *group.Spec.MinSize > 0 {
			roles = append(roles, group.Spec.Role.Roles()...)
		}
	}
	for _, host := range config.Hosts() {
		roles = append(roles, host.Roles...)
	}
	return !slices.Contains(roles, spec.RoleControlPlane) || !slices.Contains(roles, spec.RoleEtcd)
}

// check returns what keeps a whole spec out of the store, with its places in the new files.
func check(files spec.Loaded) error {
	config := files.Config
	if Incomplete(config) {
		standIn := spec.InstanceGroup{Metadata: spec.Metadata{Name: "yet-to-be-stored"}, Spec: spec.InstanceGroupSpec{Role: spec.GroupControlPlane}}
		if config.Cluster.Spec.CloudProvider != spec.CloudLocal && !config.OnCloud() {
			standIn.Spec.Hosts = []spec.Host{{Name: standIn.Metadata.Name}}
		}
		files.Config.Groups = append(slices.Clone(config.Groups), standIn)
	}
	if err := files.CheckStorable(); err != nil {
		return err
	}
	// A new Cluster document may have dropped a waiver that a stored group needs.
	whole, err := config.Reload()
	if err != nil {
		return err
	}
	whole.Config = files.Config
	return whole.CheckStorable()
}

// Find returns a spec's document of a kind and name.
func Find(config spec.Config, kind, name string) (Document, error) {
	documents, err := Documents(config)
	for _, d := range documents {
		if d.Kind() == kind && d.Name() == name {
			return d, nil
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("cluster %s has no %s %q; `slipway get all` lists what it has", config.Name(), kind, name))
}

// Revise returns the stored spec with a new version of one document, unless someone
// else has changed that document since before was read.
func Revise(stored spec.Config, before Document, after spec.Loaded, mode Mode) (spec.Config, error) {
	c := after.Config
	var names []string
	if after.HasCluster() {
		names = append(names, KindCluster+"/"+c.Name())
	}
	for _, group := range c.Groups {
		names = append(names, KindInstanceGroup+"/"+group.Metadata.Name)
	}
	if len(c.SSHCredentials)+len(c.Others) > 0 || !slices.Equal(names, []string{before.Kind() + "/" + before.Name()}) {
		return stored, fmt.Errorf("the result must be one %s called %s; a document cannot be renamed, and `slipway create -f` adds others", before.Kind(), before.Name())
	}
	if owner, err := ClusterOf(c, ""); err != nil || cmp.Or(owner, stored.Name()) != stored.Name() {
		return stored, fmt.Errorf("the label %s must be %s", clusterLabel, stored.Name())
	}
	if now, _ := Find(stored, before.Kind(), before.Name()); mode == Replace && !reflect.DeepEqual(now, before) {
		return stored, fmt.Errorf("someone else changed %s %s meanwhile; run the command again", before.Kind(), before.Name())
	}
	config, _, err := Merge(&stored, after, mode)
	return config, err
}

// WithoutGroup returns a spec without one of its groups.
func WithoutGroup(config spec.Config, name string) (spec.Config, error) {
	if _, err := Find(config, KindInstanceGroup, name); err != nil {
		return config, err
	}
	rest := config
	rest.Groups = slices.DeleteFunc(slices.Clone(config.Groups), func(g spec.InstanceGroup) bool { return g.Metadata.Name == name })
	if Incomplete(rest) && !Incomplete(config) {
		return config, fmt.Errorf("without instance group %s the cluster would have no control plane or no etcd; add another such group first, or delete the cluster", name)
	}
	return rest, nil
}
