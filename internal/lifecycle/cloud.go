package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// signIn opens the cluster's cloud, unless that is another than the cluster was built on.
func (r *run) signIn(ctx context.Context, config spec.Config) error {
	if r.cloud != nil {
		return nil
	}
	access, err := openCloud(ctx, config, r.Display)
	if err == nil {
		err = refuseOtherProject(r.name, r.entry.Status.Cloud.CloudProject, access.project)
	}
	if err == nil && access.recognise != nil && r.entry.Status.Cloud.Project != "" {
		err = r.recogniseProject(ctx, access, config)
	}
	if err == nil {
		r.cloud = access
	}
	return err
}

// recogniseProject is refuseOtherProject for a cloud whose projects have no ID.
func (r *run) recogniseProject(ctx context.Context, access *cloudAccess, config spec.Config) (err error) {
	request := cloud.Request{ClusterID: r.entry.ID, Config: config}
	built := r.entry.Status.Started || len(r.entry.Status.Cloud.Servers) > 0
	access.ownsNothing, err = access.recognise(ctx, request, r.entry.Keys.CloudCredential, built)
	return err
}

// refuseOtherProject leaves out the URL: one cloud may have several, and a project's ID is unique anyway.
func refuseOtherProject(cluster string, built, now state.CloudProject) error {
	if built.Project == "" || built.Project == now.Project && built.Region == now.Region {
		return nil
	}
	describe := func(p state.CloudProject) string {
		return fmt.Sprintf("project %s (%s) in region %s of %s", p.ProjectName, p.Project, cmp.Or(p.Region, "(unnamed)"), p.Endpoint)
	}
	return fmt.Errorf("cluster %s was built in %s, and this command is signed in to %s, where all of it would look gone; sign in to the former", cluster, describe(built), describe(now))
}

func (r *run) cloudRequest(config spec.Config) (cloud.Request, error) {
	status := r.entry.Status
	request := cloud.Request{ClusterID: r.entry.ID, Config: config, Surge: maps.Clone(status.Cloud.Surge), Addresses: map[string]netip.Addr{}}
	request.Joined, request.Priced, request.Booted = r.joinedHosts(), r.priced, map[string]bool{}
	request.Mirror = mirrorOf(config.Cluster.Spec) != ""
	for pin := range status.HostKeys {
		if id, ofServer := remote.PinnedServer(pin); ofServer {
			request.Booted[id] = true
		}
	}
	for _, member := range status.Members {
		request.Addresses[member.Machine.Name] = member.Machine.Address
	}
	var err error
	request.LoginKey, err = r.entry.Keys.AuthorizedKey()
	return request, err
}

// surveyCloud reads the cloud, and compares it with a spec.
func (r *run) surveyCloud(ctx context.Context, config spec.Config) error {
	if err := r.signIn(ctx, config); err != nil {
		return err
	}
	request, err := r.cloudRequest(config)
	if err != nil {
		return err
	}
	survey, err := r.cloud.provider.Survey(ctx, request)
	if err == nil {
		r.noteSurvey(survey)
	}
	return err
}

// noteSurvey makes a survey the run's, and keeps of it what later commands need without the cloud.
func (r *run) noteSurvey(survey *cloud.Survey) {
	r.cloud.survey, r.cloud.stale = survey, false
	known := &r.entry.Status.Cloud
	known.Servers, known.Bastion = nil, chooseBastion(survey.Servers)
	for _, s := range survey.Servers {
		if s.ID != "" {
			known.Servers = append(known.Servers, state.Server{Name: s.Name, Group: s.Group, ID: s.ID, Address: s.Address, PublicAddress: s.PublicAddress})
		}
	}
	known.Condemned = slices.DeleteFunc(known.Condemned, func(id string) bool { return !hasServer(known.Servers, id) })
	if len(survey.Changes) == 0 || known.Endpoint == "" {
		known.API, known.Endpoint = survey.API, survey.Endpoint
	}
}

func hasServer(servers []state.Server, id string) bool {
	return slices.ContainsFunc(servers, func(s state.Server) bool { return s.ID == id })
}

// chooseBastion prefers one that runs. It returns "" if the spec has none.
func chooseBastion(servers []cloud.Server) (name string) {
	for _, s := range servers {
		switch {
		case !s.IsBastion() || s.Surplus:
		case s.State == cloud.Running:
			return s.Name
		case name == "":
			name = s.Name
		}
	}
	return name
}

// servers returns those of the last survey that pass a test.
func (r *run) servers(test func(cloud.Server) bool) []cloud.Server {
	if r.cloud == nil || r.cloud.survey == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.cloud.survey.Servers), func(s cloud.Server) bool { return !test(s) })
}

// server reports false for a name that the last survey lacks, and without a survey.
func (r *run) server(name string) (cloud.Server, bool) {
	if found := r.servers(func(s cloud.Server) bool { return s.Name == name }); len(found) > 0 {
		return found[0], true
	}
	return cloud.Server{}, false
}

func serverNames(servers []cloud.Server) (all []string) {
	for _, s := range servers {
		all = append(all, s.Name)
	}
	return all
}

func (r *run) member(name string) *state.Member {
	members := r.entry.Status.Members
	if i := slices.IndexFunc(members, func(m state.Member) bool { return m.Machine.Name == name }); i >= 0 {
		return &members[i]
	}
	return nil
}

// hasJoined reports whether this very server may run the cluster's services.
func (r *run) hasJoined(s cloud.Server) bool {
	member := r.member(s.Name)
	return s.ID != "" && member != nil && member.Started && member.Machine.Server.ProviderID == s.ProviderID
}

// store saves a cluster on a cloud. Its hosts have no state to keep in step.
func (r *run) store() error {
	r.keepPins()
	content, err := r.entry.MarshalCopy()
	if err != nil || slices.Equal(content, r.recorded) {
		return err
	}
	r.entry.Generation++
	return r.save()
}

// cloudSpec is what the cloud is to match. A restore goes back to older settings only within the servers.
func (a *application) cloudSpec() spec.Config {
	if a.restore == nil || a.Config != nil {
		return a.config
	}
	config := a.entry.Config
	config.SetDefaults()
	return config
}

// buildRounds allows for changes that show only once others are made.
const buildRounds = 3

// build makes the cloud match the spec, apart from the servers that must be drained first.
func (a *application) build(ctx context.Context) error {
	if a.cloud.stale {
		if err := a.surveyCloud(ctx, a.cloudSpec()); err != nil {
			return err
		}
	}
	// With no change to make, a build still waits for what an interrupted one began.
	for round := 0; round == 0 || len(a.cloud.survey.Changes) > 0; round++ {
		if round == buildRounds {
			a.Display.Warn("the cloud took every change, and still differs from the spec in %s", a.cloud.survey.Changes[0].Key)
			break
		}
		if changes := len(a.cloud.survey.Changes); changes > 0 {
			a.Display.Step("Making %s in the cloud", count(changes, "change"))
		}
		after, err := a.cloud.provider.Build(ctx, a.cloud.survey, a.Display)
		if err != nil {
			return err
		}
		a.noteSurvey(after)
	}
	a.entry.Status.Cloud.API, a.entry.Status.Cloud.Endpoint = a.cloud.survey.API, a.cloud.survey.Endpoint
	return a.store()
}

// retire deletes servers, whatever runs on them. Their places stay until the next build.
func (r *run) retire(ctx context.Context, servers ...cloud.Server) error {
	servers = slices.DeleteFunc(slices.Clone(servers), func(s cloud.Server) bool { return s.ID == "" })
	if len(servers) == 0 {
		return nil
	}
	r.cloud.stale = true
	err := eachServer(ctx, "deleting servers", servers, func(s cloud.Server) error {
		r.Display.Host(s.Name, "stopping and deleting its server")
		err := r.cloud.provider.Retire(ctx, r.cloud.survey.Request, s, r.Display)
		r.Display.HostDone(s.Name, err)
		return err
	})
	if err != nil {
		return err
	}
	known := &r.entry.Status.Cloud
	for _, s := range servers {
		known.Servers = slices.DeleteFunc(known.Servers, func(other state.Server) bool { return other.ID == s.ID })
	}
	return r.store()
}

// describeChange puts a change of the cloud in words.
func describeChange(change plan.Change) string {
	return fmt.Sprintf("%s %s", change.Action, change.Key)
}
