package template

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary render one template, so that its memory can be measured.
func TestMain(m *testing.M) {
	path := os.Getenv("TEMPLATE_TEST_FILE")
	if path == "" {
		os.Exit(m.Run())
	}
	output, err := Render(context.Background(), Options{Templates: []string{path}, FormatYAML: strings.HasSuffix(path, ".yaml")})
	fmt.Println(len(output), err)
}

const (
	tooLarge, tooLong, valueTooLarge = "limit of 64 MiB", "limit of 2000000 steps", "limit of 24 MiB"

	mebibyte = `{{ $m := repeat 1048576 "x" }}`
)

var runaways = map[string]struct{ template, want string }{
	"exactly the limit":    {mebibyte + `{{ range 64 }}{{ $m }}{{ end }}`, "67108864 <nil>"},
	"much garbage":         {mebibyte + `{{ range 200 }}{{ $_ := cat $m $m }}{{ end }}`, "0 <nil>"},
	"one byte more":        {mebibyte + `{{ range 64 }}{{ $m }}{{ end }}x`, tooLarge},
	"lines":                {`{{ range 1000000000 }}` + strings.Repeat("x", 200) + `{{ end }}`, tooLarge},
	"bytes":                {`{{ range 1000000000 }}{{ . }}{{ end }}`, tooLong},
	"silent loops":         {`{{ range until 100000 }}{{ with 1 }}{{ range 100000 }}{{ end }}{{ end }}{{ end }}`, tooLong},
	"silent calls":         {`{{ define "a" }}{{ with . }}{{ template "a" .a }}{{ template "a" .a }}{{ end }}{{ end }}{{ $d := dict }}{{ range 60 }}{{ $d = dict "a" $d }}{{ end }}{{ template "a" $d }}`, tooLong},
	"endless calls":        {`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`, "maximum template depth"},
	"included":             {`{{ define "a" }}` + mebibyte + `{{ range 99 }}{{ $m }}{{ end }}{{ end }}{{ include "a" . | len }}`, tooLarge},
	"repeat":               {`{{ repeat 4611686018427387904 "four" }}`, tooLarge},
	"nindent":              {`{{ nindent 100000000000 "" }}`, tooLarge},
	"replace":              {mebibyte + `{{ replace "x" $m $m }}`, tooLarge},
	"until":                {`{{ until 100000000000 }}`, tooLong},
	"seq":                  {`{{ seq -100000000000 2 0 }}`, tooLong},
	"random":               {`{{ randAlphaNum 100000000000 }}`, "one random value"},
	"doubling text":        {`{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`, valueTooLarge},
	"doubling by cat":      {`{{ $s := "x" }}{{ range 64 }}{{ $s = cat $s $s }}{{ end }}`, valueTooLarge},
	"quoted circle":        {`{{ set . "a" . | quote }}`, valueTooLarge},
	"copied circle":        {`{{ set . "a" . | deepCopy }}`, valueTooLarge},
	"unprinted circle":     {`{{ $_ := set . "a" . }}{{ len .a.a }}`, "1 <nil>"},
	"printed shared lists": {mebibyte + `{{ $l := list $m }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}{{ $l }}`, tooLarge},
	"doubling list":        {`{{ $l := list 1 }}{{ range 64 }}{{ $l = concat $l $l }}{{ end }}`, tooLong},
	"shared lists":         {mebibyte + `{{ $l := list $m }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}{{ toJson $l }}`, valueTooLarge},
	"JSON of a circle":     {`{{ set . "a" . | toJson }}`, valueTooLarge},
	"map in itself":        {`{{ set . "a" . }}`, tooLarge},
	"aliases.yaml":         {`a0: &a0 [x]{{ range 40 }}` + "\n" + `a{{ add1 . }}: &a{{ add1 . }} [*a{{ . }}, *a{{ . }}]{{ end }}`, "the output of"},
}

func renderInProcess(t testing.TB, name, template string) (said string, state *os.ProcessState) {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(template), 0o644); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), os.Args[0])
	command.Env = append(os.Environ(), "TEMPLATE_TEST_FILE="+path)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.500s", err, output)
	}
	return string(output), command.ProcessState
}

func peakMiB(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss >> 10 }

func TestLimitsHoldWithin256MiB(t *testing.T) {
	for name, c := range runaways {
		t.Run(name, func(t *testing.T) {
			if said, state := renderInProcess(t, name, c.template); !strings.Contains(said, c.want) || peakMiB(state) > 256 {
				t.Errorf("with %d MiB: %.500s", peakMiB(state), said)
			}
		})
	}
}

// The memory is sampled, so how much is in use when that is noticed depends on the scheduler.
func TestManySmallValuesMeetTheLimitOnMemory(t *testing.T) {
	said, _ := renderInProcess(t, "hoard", mebibyte+`{{ range 1000 }}{{ $_ := set $ (toString .) (cat $m .) }}{{ end }}{{ range 1000000 }}{{ end }}`)
	if !strings.Contains(said, "160 MiB of memory") {
		t.Errorf("%.500s", said)
	}
}

// BenchmarkLimits shows how soon each template ends, start of the process included.
func BenchmarkLimits(b *testing.B) {
	for name, c := range runaways {
		b.Run(name, func(b *testing.B) {
			var state *os.ProcessState
			for b.Loop() {
				_, state = renderInProcess(b, name, c.template)
			}
			b.ReportMetric(float64(peakMiB(state)), "MiB")
			b.ReportMetric(float64((state.UserTime()+state.SystemTime())/time.Millisecond), "cpu-ms")
		})
	}
}
