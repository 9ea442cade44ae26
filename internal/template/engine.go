package template

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/slipway/slipway/internal/spec/source"
)

// mainName is what a template being rendered is called. No file has such a base name.
const mainName = "/main"

// engine renders templates, which share the snippets and the limit on work.
type engine struct {
	functions     template.FuncMap
	failOnMissing bool
	snippets      []definition
	work          *work

	// current holds the template being rendered, and all that it can include.
	current *template.Template
	depth   int
}

type definition struct {
	name string
	tree *parse.Tree
}

func newEngine(ctx context.Context, o Options) *engine {
	e := &engine{functions: functions(), failOnMissing: o.FailOnMissing, work: &work{ctx: ctx}}
	e.functions["include"] = e.include
	addChannelFunctions(e.functions, o.Channel, o.Warn)
	return e
}

// addSnippets makes files available by their base names. Of two with one name, the later counts.
func (e *engine) addSnippets(paths []string) error {
	files, err := readFiles("--snippets", paths)
	if err != nil {
		return err
	}
	for _, f := range files {
		definitions, err := e.parse(f, filepath.Base(f.path))
		if err != nil {
			return err
		}
		e.snippets = append(e.snippets, definitions...)
	}
	return nil
}

// parse returns a file under a name, and whatever it defines.
func (e *engine) parse(f file, name string) ([]definition, error) {
	// It is parsed under its path, for errors to give.
	parsed, err := template.New(f.path).Funcs(e.functions).Parse(f.text)
	if err != nil {
		return nil, reword(err)
	}
	var definitions []definition
	for _, t := range parsed.Templates() {
		addLimits(t.Root, true)
		if t == parsed {
			definitions = append(definitions, definition{name, t.Tree})
		} else {
			definitions = append(definitions, definition{t.Name(), t.Tree})
		}
	}
	return definitions, nil
}

// render returns at most room bytes.
func (e *engine) render(f file, values map[string]any, room int) (string, error) {
	own, err := e.parse(f, mainName)
	if err != nil {
		return "", err
	}
	e.current = template.New("").Funcs(e.functions)
	if e.failOnMissing {
		e.current.Option("missingkey=error")
	}
	for _, d := range append(own, e.snippets...) {
		if _, err := e.current.AddParseTree(d.name, d.tree); err != nil {
			return "", err
		}
	}
	output, err := e.execute(mainName, values, room)
	if err != nil && !errors.As(err, new(placedError)) {
		err = fmt.Errorf("%s: %w", f.path, err)
	}
	return output, err
}

func (e *engine) include(name string, values map[string]any) (string, error) {
	if e.current.Lookup(name) == nil {
		return "", fmt.Errorf("there is no snippet called %q; a snippet has the base name of a file below --snippets", name)
	}
	if e.depth == source.MaxDepth {
		return "", fmt.Errorf("includes are nested more than %d deep; check whether a snippet includes itself", source.MaxDepth)
	}
	e.depth++
	defer func() { e.depth-- }()
	return e.execute(name, values, MaxOutput)
}

func (e *engine) execute(name string, values map[string]any, room int) (string, error) {
	out := &output{work: e.work, room: room}
	if err := e.current.ExecuteTemplate(out, name, values); err != nil {
		return "", reword(err)
	}
	return out.String(), nil
}

// placedError starts with the file and line that it is about.
type placedError string

func (e placedError) Error() string { return string(e) }

var (
	templateError = regexp.MustCompile(`(?s)^template: (.*?:\d+)(?::\d+)?: (?:executing ".*?" at <(.*?)>: )?(?:error calling \w+: )?(.*)`)
	missingKey    = regexp.MustCompile(`^(?:map has no entry|nil data; no entry) for key (.*)`)
)

// reword puts an error of text/template in the form "file:line: expression: cause".
func reword(err error) error {
	if inner, ok := errors.AsType[placedError](err); ok {
		return inner // the snippet's own line says more than the chain of includes
	}
	parts := templateError.FindStringSubmatch(err.Error())
	if parts == nil {
		return err
	}
	place, expression, cause := parts[1], parts[2], parts[3]
	switch key := missingKey.FindStringSubmatch(cause); {
	case key != nil:
		cause = "there is no value " + key[1] + "; give it with --values or --set, or pass --fail-on-missing=false"
	case strings.HasPrefix(cause, "function ") && strings.HasSuffix(cause, " not defined"):
		cause += "; a value needs a dot in front, as in {{ .name }}, and the functions are Go's and Sprig's"
	case strings.HasPrefix(cause, "incompatible types for comparison"):
		cause += "; a number from a file is a float64, so write (int .value)"
	}
	if expression != "" && expression != printable {
		place += ": " + expression
	}
	return placedError(place + ": " + cause)
}
