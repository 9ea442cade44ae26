//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
)

func measureInstall(ctx context.Context, t *trial) (time.Duration, error) {
	if err := t.prepare(ctx, newVersion); err != nil {
		return 0, err
	}
	return t.timeToFirstPod(ctx, t.install)
}

func measureCopyAndInstall(ctx context.Context, t *trial) (time.Duration, error) {
	return t.timeToFirstPod(ctx, t.build)
}

func (t *trial) timeToFirstPod(ctx context.Context, install func(context.Context, string) error) (time.Duration, error) {
	took, err := t.timed(func() error {
		return together(ctx, func(ctx context.Context) error { return install(ctx, newVersion) }, t.runFirstPod)
	})
	if err != nil {
		return 0, err
	}
	// DNS needs kube-proxy and the pod network, so no time counts for a cluster that lacks them.
	_, err = t.completeCluster(ctx)
	return took, err
}

func (t *trial) runFirstPod(ctx context.Context) error {
	c, err := t.watch(ctx)
	if err != nil {
		return err
	}
	if err := c.createFirstPod(ctx); err != nil {
		return err
	}
	if err := c.awaitFirstPod(ctx); err != nil {
		return err
	}
	return c.awaitNodes(ctx, newVersion)
}

func (t *trial) completeCluster(ctx context.Context) (cluster, error) {
	c, err := t.watch(ctx)
	if err != nil {
		return c, err
	}
	if err := t.addDNS(ctx); err != nil {
		return c, err
	}
	return c, c.awaitDeployment(ctx, dnsDeployment)
}

func measureUpgrade(ctx context.Context, t *trial) (time.Duration, error) {
	c, err := t.readyForUpgrade(ctx)
	if err != nil {
		return 0, err
	}
	before, err := c.workloadPods(ctx)
	if err != nil {
		return 0, err
	}
	took, err := t.timed(func() error {
		if err := t.upgrade(ctx, newVersion); err != nil {
			return err
		}
		if err := c.awaitNodes(ctx, newVersion); err != nil {
			return err
		}
		return c.awaitDeployment(ctx, workloadDeployment)
	})
	if err != nil {
		return 0, err
	}
	after, err := c.workloadPods(ctx)
	if err != nil {
		return 0, err
	}
	for _, pod := range before {
		if slices.ContainsFunc(after, func(p kubeapi.Pod) bool { return p.Metadata.Name == pod.Metadata.Name }) {
			return 0, fmt.Errorf("node %s was not drained: pod %s is still there", pod.Spec.NodeName, pod.Metadata.Name)
		}
	}
	return took, c.checkAPIServers(ctx, newVersion)
}

// readyForUpgrade builds a cluster of the old version, with the workload, and the new version's software.
func (t *trial) readyForUpgrade(ctx context.Context) (c cluster, err error) {
	if err := t.prepare(ctx, oldVersion); err != nil {
		return c, err
	}
	if err := t.install(ctx, oldVersion); err != nil {
		return c, err
	}
	if c, err = t.watch(ctx); err != nil {
		return c, err
	}
	// Pods spread only over the nodes that are ready for them.
	if err := c.awaitNodes(ctx, oldVersion); err != nil {
		return c, err
	}
	if c, err = t.completeCluster(ctx); err != nil {
		return c, err
	}
	if err := c.createWorkload(ctx); err != nil {
		return c, err
	}
	if err := t.prepare(ctx, newVersion); err != nil {
		return c, err
	}
	return c, c.awaitDeployment(ctx, workloadDeployment)
}
