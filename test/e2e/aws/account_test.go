//go:build e2e && linux

package aws

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/awsproxy"
)

// account is one test's part of the cloud, and its administrator's shell, with an empty home.
type account struct {
	harness.Shell
	// The clients read back and set up. They go through no front.
	*clients
	// Bucket exists, and is the shell's state store.
	ID, Bucket, Home string
	Key, Secret      string
}

type clients struct {
	Config      sdk.Config
	EC2         *ec2.Client
	AutoScaling *autoscaling.Client
	ELB         *elbv2.Client
	ClassicELB  *elb.Client
	IAM         *iam.Client
	Route53     *route53.Client
	S3          *s3.Client
	SSM         *ssm.Client
	STS         *sts.Client
}

// newClients returns clients that try each call once.
func newClients(endpoint, key, secret, token string) *clients {
	c := sdk.Config{
		Region: labRegion, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider(key, secret, token),
		Retryer: func() sdk.Retryer { return sdk.NopRetryer{} },
	}
	return &clients{
		Config: c, EC2: ec2.NewFromConfig(c), AutoScaling: autoscaling.NewFromConfig(c), ELB: elbv2.NewFromConfig(c),
		ClassicELB: elb.NewFromConfig(c), IAM: iam.NewFromConfig(c), Route53: route53.NewFromConfig(c),
		S3: s3.NewFromConfig(c), SSM: ssm.NewFromConfig(c), STS: sts.NewFromConfig(c),
	}
}

// askLab calls the control API of hack/aws/serve.py.
func askLab(t *testing.T, method, path string, result any) {
	t.Helper()
	request, err := http.NewRequest(method, os.Getenv("LAB_AWS_CONTROL")+path, nil)
	harness.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	harness.Must(t, err)
	defer response.Body.Close()
	harness.Must(t, json.NewDecoder(response.Body).Decode(result))
}

// newAccount makes an account in which no instance boots, and whose shell has a mirror of empty programs.
func newAccount(t *testing.T) *account {
	t.Helper()
	return openAccount(t, false).with("SLIPWAY_ASSETS=" + os.Getenv("LAB_HOLLOW_ASSETS"))
}

// newAccountWithMachines makes an account whose instances of Debian boot. They end with the test.
func newAccountWithMachines(t *testing.T) *account {
	t.Helper()
	if os.Getenv("LAB_API_ONLY") == "1" {
		t.Skip("this test needs machines, and LAB_API_ONLY is set")
	}
	return openAccount(t, true)
}

func openAccount(t *testing.T, machines bool) *account {
	t.Helper()
	a := &account{Home: t.TempDir()}
	askLab(t, http.MethodPost, "/accounts?machines="+strconv.FormatBool(machines), a)
	t.Cleanup(func() { askLab(t, http.MethodDelete, "/accounts/"+a.ID, new(any)) })
	a.clients = newClients(os.Getenv("LAB_API"), a.Key, a.Secret, "")
	// Terraform reads a bucket's tags from this name.
	harness.Run(t, os.Getenv("LAB_PROGRAM"), "name", a.ID+".s3-control.lab.test", os.Getenv("LAB_GATEWAY")).OK(t)

	bin, err := filepath.Abs("../../../bin")
	harness.Must(t, err)
	a.Shell = harness.NewShell(a.Home).With("PATH="+bin+":"+os.Getenv("PATH"), "KOPS_STATE_STORE=s3://"+a.Bucket,
		"AWS_ACCESS_KEY_ID="+a.Key, "AWS_SECRET_ACCESS_KEY="+a.Secret)
	return a
}

// with returns the same account, whose shell has further variables, each as NAME=VALUE.
func (a *account) with(variables ...string) *account {
	changed := *a
	changed.Shell = a.With(variables...)
	return &changed
}

// behind returns the same account, whose commands go through a new front.
func (a *account) behind(t *testing.T, options awsproxy.Options) (*account, *awsproxy.Front) {
	t.Helper()
	front, err := awsproxy.Start(os.Getenv("LAB_API"), options)
	harness.Must(t, err)
	t.Cleanup(front.Close)
	return a.with("AWS_ENDPOINT_URL=" + front.URL), front
}

// useInProcess gives this process the account's variables, for code that reads them. The test cannot be parallel.
func (a *account) useInProcess(t *testing.T) {
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "KOPS_STATE_STORE", "SLIPWAY_ASSETS", "HOME"} {
		t.Setenv(name, a.Getenv(name))
	}
}

// asInstance returns clients with the credentials that an instance's metadata has, also if it is inert.
func asInstance(t *testing.T, id string) *clients {
	t.Helper()
	var role struct{ Key, Secret, Token string }
	askLab(t, http.MethodGet, "/credentials/"+id, &role)
	if role.Key == "" {
		t.Fatalf("the instance %s has no role", id)
	}
	return newClients(os.Getenv("LAB_API"), role.Key, role.Secret, role.Token)
}

// onInstance runs a shell script as root on a machine.
func onInstance(t *testing.T, id, script string) harness.Result {
	t.Helper()
	return harness.Run(t, os.Getenv("LAB_PROGRAM"), "exec", id, "sh", "-c", script)
}

// loggedRequest is a line of the lab's log. The principal is user/lab or assumed-role/ROLE/INSTANCE.
type loggedRequest struct {
	awsproxy.Request
	Principal string
}

// logged returns the account's requests, those of its clients and machines too.
func (a *account) logged(t *testing.T) (requests []loggedRequest) {
	t.Helper()
	log, err := os.ReadFile(os.Getenv("LAB_API_LOG"))
	harness.Must(t, err)
	for line := range strings.Lines(string(log)) {
		if f := strings.Fields(line); len(f) == 8 && f[6] == a.ID {
			status, err := strconv.Atoi(f[4])
			harness.Must(t, err)
			requests = append(requests, loggedRequest{awsproxy.Request{Method: f[0], Service: f[1], Action: f[2], Status: status, Path: f[7]}, f[3]})
		}
	}
	return requests
}

// answer ends the test if a call failed: answer(a.EC2.DescribeVpcs(ctx, nil))(t).Vpcs.
func answer[T any](output T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		harness.Must(t, err)
		return output
	}
}
