package spec

import "slices"

// CheckStorable returns what keeps a spec out of the state store. kOps's scripts store first, edit, and
// build later. So on a cloud, a refusal that can be waived stops only the build; and of a spec for
// AWS or Hetzner, only slips of the pen are kept out, as they always have been.
func (l Loaded) CheckStorable() error {
	switch {
	case l.Config.OnHetzner(), l.Config.OnAWS():
		l.Settings = slices.DeleteFunc(slices.Clone(l.Settings), func(s Setting) bool { return !s.Unknown })
		return l.checkWith((*validator).documents)
	case l.Config.OnCloud():
		l.Settings = slices.DeleteFunc(slices.Clone(l.Settings), func(s Setting) bool { return !s.Unknown && !s.Final })
		return l.checkWith(func(v *validator) {
			v.storing = true
			v.everything()
		})
	}
	return l.Check()
}

// documents checks what any provider would need of the documents: their names, sizes and keys.
func (v *validator) documents() {
	v.check("metadata.name", ValidateName(v.Config.Name()))
	v.labels("metadata.labels", v.Config.Cluster.Metadata.Labels)
	for i, credential := range v.Config.SSHCredentials {
		v.check(credentialPath(i, "spec.publicKey"), CheckPublicKey(credential.Spec.PublicKey))
	}
	names := map[string]bool{}
	for _, group := range v.Config.Groups {
		name, s := group.Metadata.Name, group.Spec
		v.check(GroupPath(name, "metadata.name"), checkGroupName(name))
		if names[name] {
			v.failf(GroupPath(name, "metadata.name"), "two instance groups have this name; rename one")
		}
		names[name] = true
		v.labels(GroupPath(name, "metadata.labels"), group.Metadata.Labels)
		switch {
		case *s.MinSize < 0:
			v.failf(GroupPath(name, "spec.minSize"), "%d is negative", *s.MinSize)
		case *s.MinSize > *s.MaxSize:
			v.failf(GroupPath(name, "spec.maxSize"), "%d is below minSize, which is %d", *s.MaxSize, *s.MinSize)
		}
	}
}
