package openstack

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/gcfg.v1"
	"gopkg.in/gcfg.v1/scanner"
	"gopkg.in/gcfg.v1/token"
	"gopkg.in/gcfg.v1/types"

	"github.com/slipway/slipway/internal/controller"
)

// entry is one key of cloud.conf.
type entry struct {
	// section is as written, class is its quoted part, and key is in lower case.
	section, class, key, value string
	line                       int
	bare, used                 bool
}

func (e entry) String() string {
	if e.class != "" {
		return fmt.Sprintf("[%s %q] %s", e.section, e.class, e.key)
	}
	return fmt.Sprintf("[%s] %s", e.section, e.key)
}

// ini is cloud.conf. Unlike gcfg's own reader, it keeps each key's line, and knows which keys nobody has asked for.
type ini struct {
	name    string
	entries []entry
	// asked holds the keys of each section.
	asked  map[string][]string
	faults []error
}

var unquoter = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\t`, "\t", "\\\n", "", `"`, "")

func readINI(name, content string) (*ini, error) {
	content = strings.TrimPrefix(content, "\ufeff")
	if err := gcfg.FatalOnly(gcfg.ReadStringInto(&struct{}{}, content)); err != nil {
		return nil, fmt.Errorf(`%s:%w; write [Section] and key=value, with hyphens in keys, and put a value that has \, " or # in double quotes, with \\ and \"`, name, err)
	}
	f, files := &ini{name: name, asked: map[string][]string{}}, token.NewFileSet()
	var words scanner.Scanner
	words.Init(files.AddFile(name, files.Base(), len(content)), []byte(content), nil, 0)
	var section, class string
	for inHeading := false; ; {
		switch at, kind, text := words.Scan(); {
		case kind == token.EOF:
			return f, nil
		case kind == token.LBRACK || kind == token.RBRACK:
			inHeading = kind == token.LBRACK
		case kind == token.IDENT && inHeading:
			section, class = text, ""
		case kind == token.STRING && inHeading:
			class = unquoter.Replace(text)
		case kind == token.IDENT:
			f.entries = append(f.entries, entry{section: section, class: class, key: strings.ToLower(text), line: files.Position(at).Line, bare: true})
		case kind == token.STRING:
			last := &f.entries[len(f.entries)-1]
			last.value, last.bare = unquoter.Replace(text), false
		}
	}
}

// section reads the keys of one.
type section struct {
	*ini
	heading, class string
}

func (f *ini) section(heading, class string) section { return section{f, heading, class} }

func (s section) all(key string) (found []entry) {
	s.asked[strings.ToLower(s.heading)] = append(s.asked[strings.ToLower(s.heading)], key)
	for i, e := range s.entries {
		if strings.EqualFold(e.section, s.heading) && e.class == s.class && e.key == key {
			s.entries[i].used, found = true, append(found, e)
		}
	}
	return found
}

func (s section) list(key string) (values []string) {
	for _, e := range s.all(key) {
		if e.value != "" {
			values = append(values, e.value)
		}
	}
	return values
}

func (s section) text(key string) string {
	return read(s, key, "text", "", func(text string) (string, error) { return text, nil })
}

// read takes the last value of a key. An empty one counts as none.
func read[T any](s section, key, form string, otherwise T, parse func(string) (T, error)) T {
	found := s.all(key)
	if len(found) == 0 {
		return otherwise
	}
	last := found[len(found)-1]
	if last.bare && form == flagForm {
		last.value = "true"
	}
	if last.value == "" {
		return otherwise
	}
	value, err := parse(last.value)
	if err != nil {
		s.faults = append(s.faults, fmt.Errorf("%s:%d: %s is %q; write %s", s.name, last.line, last, last.value, form))
	}
	return value
}

const flagForm = "true or false"

func (s section) flag(key string, otherwise bool) bool {
	return read(s, key, flagForm, otherwise, types.ParseBool)
}

func (s section) number(key string, otherwise int) int {
	return read(s, key, "a whole number", otherwise, strconv.Atoi)
}

func (s section) seconds(key string, otherwise int) int {
	return read(s, key, "a time such as 5s", otherwise, func(text string) (int, error) {
		duration, err := controller.ParseDuration(text)
		return int(duration.Seconds()), err
	})
}

func (s section) choice(key, otherwise string, choices ...string) string {
	return read(s, key, strings.Join(choices, " or "), otherwise, func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", errors.ErrUnsupported
		}
		return text, nil
	})
}
