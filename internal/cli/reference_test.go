package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

const referenceHead = `# Commands

No machine or cloud resource changes without ` + "`--yes`" + `. Results go to standard output and progress to standard error. The exit
status is 0 for success and 1 for failure. kOps's and Ansible's other flags are recognised, and say what to do instead.

This page is written from the commands' help by ` + "`go test ./internal/cli -update`" + `.

Every command takes these:
`

func quietRoot() *cobra.Command { return (&app{stdout: io.Discard, stderr: io.Discard}).root() }

func writeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	head := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		spelling, otherwise := strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(strings.NewReplacer("Array", "", "strings", "A,B", "count", "").Replace(value))), ""
		if f.Shorthand != "" {
			spelling = "-" + f.Shorthand + ", " + spelling
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			otherwise = "`" + f.DefValue + "`"
		}
		fmt.Fprintf(page, "%s| `%s` | %s | %s |\n", head, spelling, otherwise, strings.ReplaceAll(usage, "|", `\|`))
		head = ""
	})
}

func loginFlagSet() *pflag.FlagSet {
	command := &cobra.Command{}
	new(app).addLoginFlags(command)
	return command.Flags()
}

func writeCommands(page *strings.Builder, parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if command.Hidden {
			continue
		}
		if !command.HasAvailableSubCommands() || command.HasAvailableLocalFlags() {
			fmt.Fprintf(page, "\n## %s\n\n    %s\n\n%s.\n", strings.TrimPrefix(command.CommandPath(), "slipway "), command.UseLine(), command.Short)
			if len(command.Aliases) > 0 {
				fmt.Fprintf(page, "Also as `%s`.\n", strings.Join(command.Aliases, "`, `"))
			}
			if command.Example != "" {
				fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.TrimSpace(strings.ReplaceAll(command.Example, "\n  ", "\n")))
			}
			own := pflag.NewFlagSet("", pflag.ContinueOnError)
			login := loginFlagSet()
			logsIn := command.Flags().Lookup("ask-pass") != nil
			command.LocalFlags().VisitAll(func(f *pflag.Flag) {
				if shared := login.Lookup(f.Name); !logsIn || shared == nil || shared.Usage != f.Usage {
					own.AddFlag(f)
				}
			})
			if writeFlags(page, own); logsIn {
				page.WriteString("\nIt takes [the login flags](#login-flags).\n")
			}
		}
		writeCommands(page, command)
	}
}

func TestCommandReference(t *testing.T) {
	const path = "../../docs/commands.md"
	page, root := &strings.Builder{}, quietRoot()
	page.WriteString(referenceHead)
	writeFlags(page, root.PersistentFlags())
	writeCommands(page, root)
	page.WriteString("\n## Login flags\n")
	writeFlags(page, loginFlagSet())
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	have, err := os.ReadFile(path)
	if diff := cmp.Diff(string(have), page.String()); diff != "" {
		t.Errorf("docs/commands.md is behind the commands (%v); run go test ./internal/cli -update\n%s", err, diff)
	}
}

// mention finds the words after "slipway" in a line of code, or between backticks.
var mention = regexp.MustCompile("(?m)(?:^ *|`|bin/|sudo |&& |\\| |=\\S+ )slipway ((?:[^`\n|>#&\\\\]|\\\\\n)+)")

// checkMention reports the first command or flag that does not exist.
func checkMention(root *cobra.Command, text string) error {
	words := strings.Fields(strings.NewReplacer("[flags]", "", "[", " ", "]", " ").Replace(regexp.MustCompile(`'[^']*'|<\([^)]*\)`).ReplaceAllString(text, "VALUE")))
	command, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	if command.Hidden || command.HasSubCommands() && len(rest) > 0 && regexp.MustCompile(`^[a-z]`).MatchString(rest[0]) && rest[0] != "all" {
		return fmt.Errorf("%s has no command %v", command.CommandPath(), rest)
	}
	command.InitDefaultHelpFlag()
	for _, word := range rest {
		name, _, _ := strings.Cut(word, "=")
		switch {
		case strings.HasPrefix(name, "--") && command.Flags().Lookup(name[2:]) == nil,
			len(name) == 2 && name[0] == '-' && command.Flags().ShorthandLookup(name[1:]) == nil:
			return fmt.Errorf("%s has no flag %s", command.CommandPath(), name)
		}
	}
	return nil
}

func TestManualNamesOnlyWhatExists(t *testing.T) {
	root := quietRoot()
	for _, wrong := range []string{"aply", "get nodez", "apply --yess", "validate cluster -Z"} {
		if checkMention(root, wrong) == nil {
			t.Errorf("slipway %s passes", wrong)
		}
	}
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.*"} {
		found, _ := filepath.Glob("../../" + pattern) // The patterns are valid.
		pages = append(pages, found...)
	}
	checked := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range mention.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\n#  ", "\n"), -1) {
			if checked++; checkMention(root, found[1]) != nil {
				t.Errorf("%s: slipway %s: %v", page, found[1], checkMention(root, found[1]))
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d commands were found", checked)
	}
}
