package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
)

// Finding is what `check` says of one setting. It never holds a secret.
type Finding struct {
	Key    string `json:"key"`
	Status Status `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// Status is the outcome for a setting.
type Status string

// The outcomes.
const (
	// Verified means that the cloud has confirmed it, and Read that it is used but cannot be tested.
	Verified Status = "verified"
	Read     Status = "read"
	Ignored  Status = "ignored"
	Failed   Status = "failed"
	// Untested means that another failure stood in the way.
	Untested Status = "untested"
)

// Outcome is Verified with the detail, or else Failed with the error.
func Outcome(key, detail string, err error) Finding {
	if err != nil {
		return Finding{key, Failed, err.Error()}
	}
	return Finding{key, Verified, detail}
}

const checkLimit = 2 * time.Minute

func (o *options) checkCommand() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use: "check", Args: cobra.NoArgs,
		Short: "Test the settings against the cloud, and report each key",
		Example: "  " + program + " check --cloud-provider openstack --cloud-config cloud.conf\n" +
			"  " + program + " check --cloud-provider hetzner --secret hcloud",
		RunE: func(command *cobra.Command, _ []string) error {
			if output != "table" && output != "json" {
				return fmt.Errorf("--output is %s; give table or json", output)
			}
			ctx, cancel := context.WithTimeout(command.Context(), checkLimit)
			defer cancel()
			findings, err := o.check(ctx)
			if err == nil {
				err = printFindings(command.OutOrStdout(), findings, output)
			}
			if err == nil && slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Failed }) {
				err = errors.New("a setting has failed")
			}
			return err
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	return command
}

func (o *options) check(ctx context.Context) ([]Finding, error) {
	provider, err := o.prepare()
	var client kubernetes.Interface
	if err == nil && len(o.secrets) > 0 {
		client, err = o.client()
	}
	if err != nil {
		return nil, err
	}
	source, err := o.readSource(ctx, client)
	if err != nil {
		return nil, err
	}
	config, err := provider.Read(source)
	if err != nil {
		return nil, err
	}
	return config.Check(ctx, Cluster{Meter: Meter}), nil
}

func printFindings(to io.Writer, findings []Finding, output string) error {
	if output == "json" {
		encoder := json.NewEncoder(to)
		encoder.SetIndent("", "  ")
		return encoder.Encode(map[string]any{"settings": findings})
	}
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tSTATUS\tDETAIL")
	for _, f := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.Key, f.Status, f.Detail)
	}
	return table.Flush()
}
