//go:build e2e && linux

package aws

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/node/join"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestRolesHaveOnlyTheirRights(t *testing.T) {
	t.Parallel()
	w, ctx := newOrchard(t), t.Context()
	w.run(t, "update", "cluster", "--yes").OK(t)
	workers, master := w.instancesOf(t, "nodes"), asInstance(t, w.instancesOf(t, "master-a")[0].ID)
	worker, bastion := asInstance(t, workers[0].ID), asInstance(t, w.instancesOf(t, "bastions")[0].ID)
	reads := func(role *clients, key string) bool {
		return outcomeOf(role.S3.GetObject(ctx, &s3.GetObjectInput{Bucket: &w.Bucket, Key: &key})) == "ok"
	}
	writes := func(role *clients, key string) bool {
		return outcomeOf(role.S3.PutObject(ctx, &s3.PutObjectInput{Bucket: &w.Bucket, Key: &key, Body: strings.NewReader("{}")})) == "ok"
	}

	var secrets, open int
	for key, content := range w.objects(t, "") {
		switch readable, secret := reads(worker, key), privateKey.MatchString(content); {
		case readable && secret:
			t.Errorf("a worker reads the keys in %s", key)
		case readable:
			open++
		case secret:
			secrets++
		}
		h.Equal(t, "who may overwrite "+key, fmt.Sprint(writes(worker, key), writes(master, key)), "false false")
		h.Equal(t, "a bastion reads "+key, reads(bastion, key), false)
		h.Equal(t, "the control plane reads "+key, reads(master, key), strings.Contains(key, "/machines/"))
	}
	if secrets == 0 || open == 0 {
		t.Fatalf("a worker reads %d objects, and is kept from %d with keys", open, secrets)
	}

	reports := w.name + "/machines/" + workers[0].Tags[pull.TagCluster] + "/" + string(pull.Reports) + "/"
	self := *answer(worker.STS.GetCallerIdentity(ctx, nil))(t).UserId
	h.Equal(t, "a worker writes its report", writes(worker, reports+self), true)
	h.Equal(t, "a worker writes another's", writes(worker, reports+strings.Replace(self, workers[0].ID, workers[1].ID, 1)), false)

	volume := w.own(t, "ebs_volume", "master-a.etcd-main."+w.name).ID
	for call, outcome := range map[string]string{
		"a worker attaches etcd's volume": outcomeOf(worker.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: &volume, InstanceId: &workers[0].ID, Device: new("/dev/xvdu")})),
		"a worker tags itself": outcomeOf(worker.EC2.CreateTags(ctx, &ec2.CreateTagsInput{
			Resources: []string{workers[0].ID}, Tags: []ec2types.Tag{{Key: new(pull.TagRole), Value: new(pull.RoleControlPlane)}},
		})),
		"the control plane deletes etcd's volume": outcomeOf(master.EC2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &volume})),
		"the control plane ends an instance":      outcomeOf(master.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{workers[0].ID}})),
	} {
		h.Equal(t, call, outcome, "UnauthorizedOperation")
	}
}

// joinDesk is the agent's own issuer, with the control plane's role. Its callers come
// through pipes, which have the addresses of instances that boot nothing.
type joinDesk struct {
	*workspace
	issuer *join.Issuer
	calls  chan net.Conn
}

func (d *joinDesk) Accept() (net.Conn, error) {
	if conn, open := <-d.calls; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (*joinDesk) Close() error   { return nil }
func (*joinDesk) Addr() net.Addr { return &net.TCPAddr{} }

type callFrom struct {
	net.Conn
	address netip.Addr
}

func (c callFrom) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.address, 1))
}

func agentOn(t *testing.T, id string) *awsapi.Client {
	return awsapi.New(labRegion, asInstance(t, id).Config.Credentials)
}

func newJoinDesk(t *testing.T, w *workspace) *joinDesk {
	w.useInProcess(t)
	store := answer(state.Open("s3://" + w.Bucket))(t)
	entry := answer(store.Load(t.Context(), w.name))(t)
	pair := answer(entry.Keys.Issue(pki.Profile{CA: pki.KubernetesCA, CommonName: "kubernetes", DNSNames: []string{"kubernetes"}, Server: true}, time.Now(), time.Hour))(t)
	serving := answer(tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key)))(t)
	d := &joinDesk{workspace: w, calls: make(chan net.Conn), issuer: &join.Issuer{
		ClusterID: entry.ID, Account: w.ID, AWS: agentOn(t, w.instancesOf(t, "master-a")[0].ID), Folder: entry.Status.Fleet.Folder, Keys: entry.Keys, Lifetime: time.Hour,
		Certificates: func(i awsapi.Instance) []nodeapi.Certificate { return nodeconfig.WorkerCertificates(i.ID, i.Address) },
		OldestMinor:  func(context.Context) (int, error) { return 34, nil },
		Serving:      func() (*tls.Certificate, error) { return &serving, nil },
	}}
	go func() { _ = d.issuer.Serve(t.Context(), d) }() // it ends with the test
	t.Cleanup(func() { close(d.calls) })
	return d
}

// dial returns a connection that comes from an instance's address.
func (d *joinDesk) dial(t *testing.T, id string) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	d.calls <- callFrom{far, answer(d.issuer.AWS.Instance(t.Context(), id))(t).Address}
	return near
}

func (d *joinDesk) worker(t *testing.T, id string) join.Worker {
	return join.Worker{ClusterID: d.issuer.ClusterID, CA: d.issuer.Keys.Bundle(pki.KubernetesCA), AWS: agentOn(t, id), Minor: 34}
}

func newJoinKeys(t *testing.T) join.Keys {
	keys := join.Keys{}
	for _, certificate := range nodeconfig.WorkerCertificates("any", netip.IPv4Unspecified()) {
		keys[certificate.Name] = answer(x509.MarshalPKIXPublicKey(answer(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t).Public()))(t)
	}
	return keys
}

func isRefused(t *testing.T, status int, reason string) func(map[string]string, error) {
	return func(signed map[string]string, err error) {
		t.Helper()
		if refusal, ok := err.(*join.Refusal); !ok || refusal.Status != status || !strings.Contains(refusal.Reason, reason) || len(signed) > 0 { //nolint:errorlint // Nothing may wrap it.
			t.Errorf("got %d certificates and %v, want the status %d and %q", len(signed), err, status, reason)
		}
	}
}

func TestOnlyWorkersJoinAndOnlyAsThemselves(t *testing.T) {
	w, ctx := newOrchard(t), t.Context()
	w.run(t, "update", "cluster", "--yes").OK(t)
	d := newJoinDesk(t, w)
	first, second := w.instancesOf(t, "nodes")[0], w.instancesOf(t, "nodes")[1].ID
	asks := func(t *testing.T, id string, keys join.Keys) (map[string]string, error) {
		return d.worker(t, id).Join(ctx, d.dial(t, id), keys)
	}
	keys := newJoinKeys(t)

	t.Run("a worker gets certificates in its own name", func(t *testing.T) {
		signed := answer(asks(t, first.ID, keys))(t)
		h.Equal(t, "the certificates", fmt.Sprint(slices.Sorted(maps.Keys(signed))), fmt.Sprint(slices.Sorted(maps.Keys(keys))))
		var subjects []string
		for _, text := range signed {
			subjects = append(subjects, answer(pki.ParseCertificate(text))(t).Subject.String())
		}
		h.Contains(t, strings.Join(subjects, "\n"), "CN=system:node:"+first.ID)
		h.Lacks(t, strings.Join(subjects, "\n"), "system:masters", second)
	})
	t.Run("only its first keys count", func(t *testing.T) {
		answer(asks(t, first.ID, keys))(t)
		isRefused(t, http.StatusConflict, "has joined already")(asks(t, first.ID, newJoinKeys(t)))
	})
	t.Run("not for another node", func(t *testing.T) {
		isRefused(t, http.StatusForbidden, "is not the private address of "+second)(d.worker(t, second).Join(ctx, d.dial(t, first.ID), newJoinKeys(t)))
		greedy := join.Keys{nodeapi.AdminCertificate: keys[nodeapi.AgentCertificate]}
		isRefused(t, http.StatusForbidden, "may have none")(asks(t, second, greedy))
	})
	t.Run("a request works only on its own connection, for its own keys and cluster", func(t *testing.T) {
		worker, keys := d.worker(t, second), newJoinKeys(t)
		prove := func(clusterID string) (*tls.Conn, join.Request) {
			conn := answer(worker.Secure(ctx, d.dial(t, second)))(t)
			proof := answer(worker.AWS.Prove(ctx, answer(join.Bound(clusterID, keys, conn.ConnectionState()))(t)))(t)
			return conn, join.Request{Keys: keys, Minor: 34, Proof: proof}
		}
		rejected := isRefused(t, http.StatusUnauthorized, "SignatureDoesNotMatch")
		conn, request := prove("another cluster")
		rejected(join.Send(ctx, conn, request))
		conn, request = prove(worker.ClusterID)
		request.Keys = newJoinKeys(t)
		rejected(join.Send(ctx, conn, request))

		conn, request = prove(worker.ClusterID)
		answer(join.Send(ctx, conn, request))(t)
		rejected(join.Send(ctx, answer(worker.Secure(ctx, d.dial(t, second)))(t), request))
	})
	t.Run("not from outside the workers' groups", func(t *testing.T) {
		// It has the workers' template, and so their role and their tags.
		outsider := *answer(w.EC2.RunInstances(ctx, &ec2.RunInstancesInput{
			MinCount: new(int32(1)), MaxCount: new(int32(1)), SubnetId: new(w.own(t, "subnet", "private-a."+w.name).ID),
			LaunchTemplate: &ec2types.LaunchTemplateSpecification{LaunchTemplateId: new(w.own(t, "launch_template", "nodes."+w.name).ID)},
		}))(t).Instances[0].InstanceId
		isRefused(t, http.StatusForbidden, "is in none of this cluster's Auto Scaling groups")(asks(t, outsider, newJoinKeys(t)))
		isRefused(t, http.StatusForbidden, "does not list")(asks(t, w.instancesOf(t, "bastions")[0].ID, newJoinKeys(t)))

		answer(w.AutoScaling.DetachInstances(ctx, &autoscaling.DetachInstancesInput{
			AutoScalingGroupName: new(first.Tags["aws:autoscaling:groupName"]), InstanceIds: []string{first.ID}, ShouldDecrementDesiredCapacity: new(false),
		}))(t)
		isRefused(t, http.StatusForbidden, "is in none of")(asks(t, first.ID, keys))

		user := d.worker(t, second)
		user.AWS = awsapi.New(labRegion, w.Config.Credentials)
		isRefused(t, http.StatusForbidden, "is not an instance")(user.Join(ctx, d.dial(t, second), keys))
	})
	t.Run("not with a newer Kubernetes than the control plane's", func(t *testing.T) {
		spot := w.instancesOf(t, "spot")[0].ID
		ahead := d.worker(t, spot)
		ahead.Minor++
		isRefused(t, http.StatusTooEarly, "1.35")(ahead.Join(ctx, d.dial(t, spot), keys))
	})
	t.Run("a worker proves nothing to an issuer of another CA", func(t *testing.T) {
		wary := d.worker(t, second)
		wary.CA = d.issuer.Keys.Bundle(pki.EtcdCA)
		conn := d.dial(t, second)
		// A pipe has no buffer for the alert.
		h.Must(t, conn.SetWriteDeadline(time.Now().Add(time.Second)))
		_, err := wary.Join(ctx, conn, keys)
		h.Contains(t, fmt.Sprint(err), "unknown authority")
	})
}
