package auth

// Given is a credential that stands in another kind of file.
type Given struct {
	// Source names the file.
	Source string
	// Values are under the keys of clouds.yaml, and Spell gives such a key as the file has it.
	Values map[string]string
	Spell  func(key string) string
	// UseClouds fills the gaps from the entry Cloud of CloudsFile. Either may be empty.
	UseClouds         bool
	CloudsFile, Cloud string
}

// Credential contacts nobody.
func (g Given) Credential() (Credential, error) {
	s := settings{values: map[string]setting{}}
	if g.UseClouds {
		var err error
		variables := map[string]string{"OS_CLIENT_CONFIG_FILE": g.CloudsFile}
		if s, err = readCloud(func(name string) string { return variables[name] }, g.Cloud); err != nil {
			return Credential{}, err
		}
	}
	s.source, s.spell = g.Source, g.Spell
	for key, text := range g.Values {
		if text != "" {
			s.values[key] = setting{text: text, place: g.Source + ": " + g.Spell(key)}
		}
	}
	return s.credential()
}
