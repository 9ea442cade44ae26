package controller

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"
)

// Lead is the leader's work, with the flags of the command line.
func Lead(ctx context.Context, client kubernetes.Interface, provider Provider, secrets []string, arguments ...string) error {
	o, flags := &options{namespace: "kube-system", secrets: secrets}, pflag.NewFlagSet("", pflag.ContinueOnError)
	o.declare(flags)
	err := flags.Parse(arguments)
	if err == nil {
		o.podRanges, err = parseRanges(o.clusterCIDR)
	}
	if err != nil {
		return err
	}
	return o.lead(ctx, client, provider)
}
