// Package nodesync keeps the Node list in step with EC2, from the control plane. It gives Nodes
// the labels that a kubelet may not set, and removes what is left of instances that are gone.
//
// Within Slipway it may import awsapi, kubeapi and pull.
package nodesync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/pull"
)

// labelsAnnotation lists the labels that came from the spec. A Node that has it is done.
const labelsAnnotation = "slipway/labels"

const (
	// confirmation is the least time between the two answers that an instance is gone.
	confirmation = 5 * time.Second
	// suspicion is how often EC2 is asked while a Node is not ready.
	suspicion = 15 * time.Second
	// sweeping is how often it is asked with no reason, and the bucket is looked through.
	sweeping = 10 * time.Minute
)

// Cloud is what a Keeper asks EC2.
type Cloud interface {
	Instances(context.Context, awsapi.Tags) ([]awsapi.Instance, error)
	Instance(ctx context.Context, id string) (awsapi.Instance, error)
}

// Bucket is where instances leave reports and records.
type Bucket interface {
	List(ctx context.Context, prefix string) ([]awsapi.Object, error)
	Delete(ctx context.Context, key string) error
}

// Keeper may run on every control-plane machine at once, since all that it does can be repeated.
type Keeper struct {
	ClusterID string
	API       *kubeapi.Client
	Cloud     Cloud
	Bucket    Bucket
	Folder    pull.Folder
	// Labels returns the labels of an instance's Node.
	Labels func(context.Context, awsapi.Instance) (map[string]string, error)

	mu sync.Mutex
	// nodes holds those that are named after their instances, and is nil while the list is not known.
	nodes map[string]kubeapi.Node

	// gone holds when EC2 first said so of an instance, if it has said nothing else since.
	gone         map[string]time.Time
	asked, swept time.Time
}

// Watch follows the Node list until the API server ends the watch.
func (k *Keeper) Watch(ctx context.Context, listed func()) error {
	nodes, version, err := kubeapi.List[kubeapi.Node](ctx, k.API, kubeapi.Nodes, "")
	k.mu.Lock()
	if k.nodes = nil; err == nil {
		k.nodes = map[string]kubeapi.Node{}
		for _, node := range nodes {
			k.note(node, false)
		}
	}
	k.mu.Unlock()
	if err != nil {
		return err
	}
	listed()
	return kubeapi.Watch(ctx, k.API, kubeapi.Nodes, version, func(node kubeapi.Node, deleted bool) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.note(node, deleted)
	})
}

func (k *Keeper) note(node kubeapi.Node, deleted bool) {
	name, id := node.Metadata.Name, node.Spec.ProviderID
	if deleted || !strings.HasPrefix(id, "aws:///") || !strings.HasSuffix(id, "/"+name) {
		delete(k.nodes, name)
	} else {
		k.nodes[name] = node
	}
}

func ready(node kubeapi.Node) bool { return node.Status.Conditions.Find("Ready").Status == "True" }

func unlabelled(node kubeapi.Node) bool { return node.Metadata.Annotations[labelsAnnotation] == "" }

// Sync does what is due. It asks EC2 only when it has a reason, and so can be called often.
func (k *Keeper) Sync(ctx context.Context) error {
	k.mu.Lock()
	nodes := maps.Clone(k.nodes)
	k.mu.Unlock()
	if nodes == nil || time.Since(k.asked) < k.patience(nodes) {
		return nil
	}
	k.asked = time.Now()
	listed, err := k.Cloud.Instances(ctx, awsapi.Tags{pull.TagCluster: k.ClusterID})
	if err != nil {
		return fmt.Errorf("asking EC2: %w", err)
	}
	round := round{Keeper: k, instances: map[string]awsapi.Instance{}, before: k.gone}
	for _, instance := range listed {
		round.instances[instance.ID] = instance
	}
	k.gone = map[string]time.Time{}

	sweep := time.Since(k.swept) > sweeping
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		// EC2 may not know an instance that it has just started, but a Node that works is no such doubt.
		gone, failure := round.isGone(ctx, name, !ready(nodes[name]))
		instance, known := round.instances[name]
		if gone {
			slog.Info("removing the Node of an instance that is gone", "node", name)
			failure, sweep = k.API.Delete(ctx, kubeapi.Nodes+"/"+name), true
		} else if known && !instance.Ended() && unlabelled(nodes[name]) {
			failure = k.label(ctx, instance)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("node %s: %w", name, failure))
		}
	}
	if sweep {
		err = errors.Join(err, round.sweep(ctx))
	}
	return err
}

// patience returns how long ago EC2 may have been asked last.
func (k *Keeper) patience(nodes map[string]kubeapi.Node) time.Duration {
	patience := sweeping
	if len(k.gone) > 0 {
		patience = confirmation
	}
	for _, node := range nodes {
		if unlabelled(node) && time.Since(node.Metadata.CreationTimestamp) < time.Minute {
			return time.Second
		} else if unlabelled(node) || !ready(node) {
			patience = min(patience, suspicion)
		}
	}
	return patience
}

func (k *Keeper) label(ctx context.Context, instance awsapi.Instance) error {
	labels, err := k.Labels(ctx, instance)
	if err != nil {
		return err
	}
	err = k.API.Merge(ctx, kubeapi.Nodes+"/"+instance.ID, map[string]any{"metadata": map[string]any{
		"labels": labels, "annotations": map[string]string{labelsAnnotation: strings.Join(slices.Sorted(maps.Keys(labels)), " ")},
	}})
	if kubeapi.IsNotFound(err) {
		return nil
	}
	return err
}

// round is one look at EC2.
type round struct {
	*Keeper
	instances map[string]awsapi.Instance
	before    map[string]time.Time
}

// isGone reports whether EC2 has now said twice that an instance has been terminated or, if
// that may count, that it does not exist. Missing from the list is not enough.
func (r round) isGone(ctx context.Context, id string, unknownCounts bool) (bool, error) {
	instance, listed := r.instances[id]
	var err error
	if !listed {
		if instance, err = r.Cloud.Instance(ctx, id); err != nil && !errors.Is(err, awsapi.ErrNotFound) {
			return false, err
		}
	}
	if instance.State != "terminated" && (err == nil || !unknownCounts) {
		return false, nil
	}
	first, again := r.before[id]
	if !again {
		first = time.Now()
	}
	r.gone[id] = first
	return time.Since(first) >= confirmation, nil
}

// sweep deletes the reports and join records of instances that are gone.
func (r round) sweep(ctx context.Context) error {
	unsettled := false
	for _, prefix := range []string{r.Folder.Key(pull.Reports, "") + "/", r.Folder.Key(pull.Records, pull.JoinedPrefix) + "/"} {
		objects, err := r.Bucket.List(ctx, prefix)
		if err != nil {
			return err
		}
		for _, object := range objects {
			id := object.Key[strings.LastIndexAny(object.Key, "/:")+1:]
			if !strings.HasPrefix(id, "i-") {
				continue
			}
			gone, err := r.isGone(ctx, id, time.Since(object.LastModified) > sweeping)
			if gone {
				err = r.Bucket.Delete(ctx, object.Key)
			} else if _, once := r.gone[id]; once {
				unsettled = true
			}
			if err != nil {
				return err
			}
		}
	}
	if r.swept = time.Now(); unsettled {
		r.swept = time.Time{}
	}
	return nil
}
