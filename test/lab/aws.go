//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slipway/slipway/internal/cloud/local/engine"
	"github.com/slipway/slipway/test/lab/dataplane"
)

const (
	// awsControl is on loopback, so that no machine can ask it for another's credentials.
	awsControl = "127.0.0.1:5001"
	// s3ControlHost is a name, since clients put the account's ID before it.
	s3ControlHost = "s3-control." + domain
	awsRegion     = "us-east-1"
	motoPatience  = 5 * time.Minute
)

// aws is the cloud of a lab: moto, in the lab's own network namespace.
type aws struct {
	daemons
	// kit is hack/aws, and tools the folder with moto and tofu.
	kit, tools string
	api        netip.AddrPort
}

type awsAccount struct{ ID, Key, Secret, Bucket string }

func runAWS(command []string) (status int, err error) {
	a := &aws{kit: os.Getenv("LAB_AWS_KIT"), tools: os.Getenv("LAB_AWS_TOOLS")}
	if a.kit == "" || a.tools == "" {
		return 0, errors.New("moto is not prepared; start it with `hack/lab aws -- CMD`")
	}
	return runLab(command, func(ctx context.Context, l lab, lifeline *os.File) ([]string, func(), error) {
		a.lab, a.lifeline = l, lifeline
		environment, err := a.start(ctx)
		return environment, a.stop, err
	})
}

func (a *aws) start(ctx context.Context) ([]string, error) {
	layout, err := a.boot(ctx, 0, a.lifeline)
	if err != nil {
		return nil, err
	}
	a.api = netip.AddrPortFrom(layout.Gateway(), apiPort)
	network, err := a.site().Network(ctx)
	if err != nil {
		return nil, err
	}
	defer network.Close()
	report("start moto")
	moto, err := a.startIn(network, "moto", []string{"TMPDIR=" + a.dir},
		filepath.Join(a.tools, "bin", "python"), "-X", "pycache_prefix="+filepath.Join(a.tools, "pycache"),
		filepath.Join(a.kit, "serve.py"), a.api.String(), awsControl, a.path("api.log"))
	if err != nil {
		return nil, err
	}
	machines := os.Getenv("LAB_API_ONLY") != "1"
	if machines {
		if err := a.startWatcher(ctx, network); err != nil {
			return nil, err
		}
	}
	account, err := firstAccount(ctx, network, moto, machines)
	if err != nil {
		return nil, err
	}
	if err := a.site().AddName(ctx, account.ID+"."+s3ControlHost, a.api.Addr()); err != nil {
		return nil, err
	}
	return a.cloudEnvironment(layout, account)
}

// startWatcher starts the program beside this one that boots the cloud's instances.
func (a *aws) startWatcher(ctx context.Context, network *os.File) error {
	image, err := dataplane.Image(ctx, report)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	environment := []string{"LAB_DIR=" + a.dir, "LAB_CLOUD_ROOT=" + image, "LAB_API=http://" + a.api.String(), "LAB_AWS_CONTROL=http://" + awsControl}
	_, err = a.startIn(network, "watcher", environment, filepath.Join(filepath.Dir(program), "awswatcher"))
	return err
}

// firstAccount waits for moto, and makes CMD's account.
func firstAccount(ctx context.Context, network *os.File, moto *daemon, machines bool) (account awsAccount, err error) {
	ctx, cancel := context.WithTimeout(ctx, motoPatience)
	defer cancel()
	client := clientIn(network)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%s/accounts?machines=%t", awsControl, machines), nil)
	if err != nil {
		return account, err
	}
	for {
		response, err := client.Do(request)
		if err == nil {
			defer response.Body.Close()
			err = json.NewDecoder(response.Body).Decode(&account)
			return account, err
		}
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return account, fmt.Errorf("waiting for moto: %w. %s", err, moto.lastWords())
		}
		select {
		case <-moto.ended:
			return account, errors.New("moto did not start")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (a *aws) cloudEnvironment(layout engine.Layout, account awsAccount) ([]string, error) {
	environment, err := a.environment(layout)
	if err != nil {
		return nil, err
	}
	environment = slices.DeleteFunc(environment, func(variable string) bool {
		return strings.HasPrefix(variable, "AWS_") || strings.HasPrefix(variable, "S3_") || strings.HasPrefix(variable, "SLIPWAY_STATE_STORE=")
	})
	return append(environment,
		"PATH="+filepath.Join(a.tools, "exported")+":"+os.Getenv("PATH"),
		"AWS_ENDPOINT_URL=http://"+a.api.String(),
		fmt.Sprintf("AWS_ENDPOINT_URL_S3_CONTROL=http://%s:%d", s3ControlHost, apiPort),
		"AWS_ACCESS_KEY_ID="+account.Key,
		"AWS_SECRET_ACCESS_KEY="+account.Secret,
		"AWS_REGION="+awsRegion,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=/dev/null",
		"AWS_SHARED_CREDENTIALS_FILE=/dev/null",
		"TF_CLI_CONFIG_FILE="+filepath.Join(a.tools, "tofu.rc"),
		"CHECKPOINT_DISABLE=1",
		"KOPS_STATE_STORE=s3://"+account.Bucket,
		"LAB_API=http://"+a.api.String(),
		"LAB_API_LOG="+a.path("api.log"),
		"LAB_AWS_CONTROL=http://"+awsControl,
		"LAB_CLOUD_IMAGE=136693071363/debian-12-amd64-20251112-2294",
		"LAB_CLOUD_SIZE=t3.medium",
		"LAB_CLOUD_ZONES=us-east-1a,us-east-1b,us-east-1c",
	), nil
}
