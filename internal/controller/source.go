package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway/slipway/internal/wait"
)

// reloadPeriod is how soon a changed Secret or file takes effect.
const reloadPeriod = 10 * time.Second

// Source is where settings stand.
type Source struct {
	// Secret holds the keys of the Secrets that exist; of two, the first has its way. SecretNames are all that were sought.
	Secret      map[string]string
	SecretNames []string
	// File is --cloud-config, and Content what it holds.
	File, Content string
	Getenv        func(string) string
}

// readSource needs a client only if there are Secrets to read.
func (o *options) readSource(ctx context.Context, client kubernetes.Interface) (Source, error) {
	s := Source{Secret: map[string]string{}, SecretNames: o.secrets, File: o.cloudConfig, Getenv: os.Getenv}
	for _, name := range slices.Backward(o.secrets) {
		secret, err := client.CoreV1().Secrets(o.namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return s, fmt.Errorf("reading the Secret %s/%s: %w", o.namespace, name, err)
		}
		for key, value := range secret.Data {
			s.Secret[key] = string(value)
		}
	}
	if s.File != "" {
		content, err := os.ReadFile(s.File)
		if s.Content = string(content); err != nil {
			return s, fmt.Errorf("--cloud-config: %w", err)
		}
	}
	return s, nil
}

// connection is the cloud under the newest settings, or the reason why there is none.
type connection struct {
	load    func(context.Context) (Source, error)
	read    func(Source) (Config, error)
	cluster Cluster

	state atomic.Pointer[connected]
	// changed asks for a look at all Services.
	changed chan struct{}
}

type connected struct {
	config Config
	cloud  Cloud
	err    error
}

func (c *connection) cloud() (Cloud, error) {
	if state := c.state.Load(); state != nil {
		return state.cloud, state.err
	}
	return nil, errors.New("the controller has not read its settings yet")
}

// follow reads the settings, and then keeps reading them until the context ends: more often while they are of no use.
func (c *connection) follow(ctx context.Context) {
	pauses, usable := map[bool]time.Duration{false: time.Second, true: reloadPeriod}, c.reload(ctx)
	go func() {
		for wait.Sleep(ctx, pauses[usable]) {
			usable = c.reload(ctx)
		}
	}()
}

// reload reports whether there is a cloud. It keeps the present one while the settings cannot be fetched.
func (c *connection) reload(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, reloadPeriod)
	defer cancel()
	old, next := c.state.Load(), &connected{}
	source, err := c.load(ctx)
	if err != nil && old != nil && old.err == nil {
		slog.Warn("keeping the present settings", "cause", err)
		return true
	}
	if err == nil {
		next.config, err = c.read(source)
	}
	switch {
	case err != nil:
		if next.err = fmt.Errorf("the cloud controller's settings cannot be used: %w", err); old == nil || fmt.Sprint(old.err) != next.err.Error() {
			slog.Error(next.err.Error())
		}
	case old != nil && old.err == nil && reflect.DeepEqual(old.config, next.config):
		return true
	default:
		next.cloud = next.config.Open(c.cluster)
		slog.Info("using new settings")
	}
	if c.state.Store(next); old != nil && err == nil {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
	return err == nil
}
