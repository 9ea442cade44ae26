package lifecycle

import (
	"context"
	"strings"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/aws"
	"github.com/slipway/slipway/internal/cloud/hetzner"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/cloud/openstack"
	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// cloudAccess is a run's sign-in to a cloud, and what it last saw there.
type cloudAccess struct {
	provider cloud.Provider
	project  state.CloudProject
	survey   *cloud.Survey
	// stale says that a server was deleted since the survey, or that an existing machine has left.
	stale bool
	// recognise is set where the project has no ID, and ownsNothing is what it has reported.
	recognise   func(ctx context.Context, request cloud.Request, credential []byte, built bool) (bool, error)
	ownsNothing bool
}

// credentialsOf returns nil for a cluster that needs no credential of a cloud.
func credentialsOf(cluster spec.ClusterSpec) cloud.Credentials {
	switch cluster.CloudProvider {
	case spec.CloudOpenStack:
		return openstack.Credentials{}
	case spec.CloudHetzner:
		return hetzner.Credentials{}
	}
	return nil
}

// openFleet signs in to AWS as the operator. An empty region is the one of the operator's own settings.
func openFleet(ctx context.Context, region string) (cloud.Fleet, state.CloudProject, error) {
	provider, err := aws.New(ctx, region)
	if err != nil {
		return nil, state.CloudProject{}, err
	}
	return provider, state.CloudProject{Project: provider.Account(), Region: provider.Region()}, nil
}

// openAsOperator opens a backup store in S3 with the operator's own credentials.
func openAsOperator(ctx context.Context, region, store string) (backup.Place, error) {
	provider, err := aws.New(ctx, region)
	if err != nil {
		return nil, err
	}
	name, prefix, _ := strings.Cut(strings.TrimPrefix(store, "s3://"), "/")
	bucket, err := awsapi.New(provider.Region(), provider.Credentials()).FindBucket(ctx, name)
	return backup.InBucket(bucket, prefix, ""), err
}

// openCloud signs in as the operator. This is the only file that names a provider.
func openCloud(ctx context.Context, config spec.Config, report plan.Reporter) (*cloudAccess, error) {
	if config.OnHetzner() {
		login, err := hetzner.FromEnvironment()
		if err != nil {
			return nil, err
		}
		provider := hetzner.New(login, robot.FromEnvironment(), report)
		return &cloudAccess{provider: provider, recognise: provider.Recognise, project: state.CloudProject{Endpoint: login.Endpoint, Project: hetzner.Project}}, nil
	}
	session, err := auth.Operator(ctx, config.Cluster.Spec.CloudConfig.OpenStack.InsecureSkipVerify)
	if err != nil {
		return nil, err
	}
	provider, err := openstack.New(session)
	if err != nil {
		return nil, err
	}
	return &cloudAccess{provider: provider, project: state.CloudProject{
		Endpoint: session.AuthURL, Project: session.ProjectID, ProjectName: session.ProjectName, Region: session.Region,
	}}, nil
}
