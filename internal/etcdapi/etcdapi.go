// Package etcdapi is a small client of etcd's JSON gateway, which spares the agent a gRPC client.
//
// It imports no other package of Slipway.
package etcdapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Client calls one member. Its calls end with their contexts.
type Client struct {
	http *http.Client
	base string
}

// New returns a client for the member below base.
func New(client *http.Client, base string) *Client { return &Client{http: client, base: base} }

// Error is a call that etcd refused. Code is gRPC's.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Member is one member of a cluster. Until it has started, it has no name and no client URL.
type Member struct {
	ID         string
	Name       string
	PeerURLs   []string
	ClientURLs []string
	IsLearner  bool
}

type header struct {
	ClusterID string `json:"cluster_id"`
	MemberID  string `json:"member_id"`
	Revision  int64  `json:"revision,string"`
}

// Members returns the cluster's ID and members. It needs a quorum, and a member that votes.
func (c *Client) Members(ctx context.Context) (clusterID string, members []Member, err error) {
	var reply struct {
		Header  header
		Members []Member
	}
	err = c.call(ctx, "cluster/member/list", object{"linearizable": true}, &reply)
	return reply.Header.ClusterID, reply.Members, err
}

// Status is what a member says of itself.
type Status struct {
	Header header
	Leader string
	// Size is that of its database file, and InUse the part of it that holds data.
	Size  int64 `json:"dbSize,string"`
	InUse int64 `json:"dbSizeInUse,string"`
	// Errors holds the cluster's alarms too.
	Errors []string
}

// Status needs no quorum.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	err = c.call(ctx, "maintenance/status", object{}, &status)
	return status, err
}

// PeerMembers returns the members as one of them knows them, even without a quorum. The client's base is a peer URL.
func (c *Client) PeerMembers(ctx context.Context) ([]Member, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/members", http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("etcd answered %s", response.Status)
	}
	var listed []struct {
		Member
		ID json.Number
	}
	err = json.NewDecoder(response.Body).Decode(&listed)
	var members []Member
	for _, member := range listed {
		member.Member.ID = member.ID.String()
		members = append(members, member.Member)
	}
	return members, err
}

// AddLearner adds a member that does not vote until it is promoted.
func (c *Client) AddLearner(ctx context.Context, peerURL string) error {
	return c.call(ctx, "cluster/member/add", object{"peerURLs": []string{peerURL}, "isLearner": true}, nil)
}

// Promote lets a learner vote. It fails until the learner has caught up.
func (c *Client) Promote(ctx context.Context, id string) error {
	return c.call(ctx, "cluster/member/promote", object{"ID": id}, nil)
}

// Move gives a member a new peer URL.
func (c *Client) Move(ctx context.Context, id, peerURL string) error {
	return c.call(ctx, "cluster/member/update", object{"ID": id, "peerURLs": []string{peerURL}}, nil)
}

// Remove takes a member out of the cluster for good.
func (c *Client) Remove(ctx context.Context, id string) error {
	return c.call(ctx, "cluster/member/remove", object{"ID": id}, nil)
}

// HandOver asks the leader to make another member the leader.
func (c *Client) HandOver(ctx context.Context, toID string) error {
	return c.call(ctx, "maintenance/transfer-leadership", object{"targetID": toID}, nil)
}

// Compact drops the history before a revision.
func (c *Client) Compact(ctx context.Context, revision int64) error {
	const outOfRange = 11
	err := c.call(ctx, "kv/compaction", object{"revision": revision, "physical": true}, nil)
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Code == outOfRange {
		return nil // it is gone already
	}
	return err
}

// Defragment shrinks the member's database file. The member serves nothing meanwhile.
func (c *Client) Defragment(ctx context.Context) error {
	return c.call(ctx, "maintenance/defragment", object{}, nil)
}

// NoSpace is the alarm of a member that has passed its quota.
const NoSpace = "NOSPACE"

// DisarmNoSpace lets the cluster take writes again.
func (c *Client) DisarmNoSpace(ctx context.Context) error {
	var reply struct {
		Alarms []struct{ MemberID, Alarm string }
	}
	err := c.call(ctx, "maintenance/alarm", object{"action": "GET"}, &reply)
	for _, alarm := range reply.Alarms {
		if alarm.Alarm == NoSpace {
			err = errors.Join(err, c.call(ctx, "maintenance/alarm", object{"action": "DEACTIVATE", "memberID": alarm.MemberID, "alarm": NoSpace}, nil))
		}
	}
	return err
}

// TryLock takes a key for some seconds, unless another has it. Then release is nil.
func (c *Client) TryLock(ctx context.Context, key string, seconds int) (release func(context.Context) error, err error) {
	var lease struct{ ID string }
	if err := c.call(ctx, "lease/grant", object{"TTL": seconds}, &lease); err != nil {
		return nil, err
	}
	release = func(ctx context.Context) error { return c.call(ctx, "lease/revoke", lease, nil) }
	var reply struct{ Succeeded bool }
	err = c.call(ctx, "kv/txn", object{
		"compare": []object{{"key": []byte(key), "target": "CREATE", "create_revision": 0}},
		"success": []object{{"request_put": object{"key": []byte(key), "lease": lease.ID}}},
	}, &reply)
	if err != nil || !reply.Succeeded {
		return nil, errors.Join(err, release(ctx))
	}
	return release, nil
}

// Snapshot writes the member's database, followed by its sha256.
func (c *Client) Snapshot(ctx context.Context, to io.Writer) error {
	body, err := c.open(ctx, "maintenance/snapshot", object{})
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var part struct {
			Result struct{ Blob []byte }
			Error  *Error
		}
		if err := decoder.Decode(&part); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if part.Error != nil {
			return part.Error
		}
		if _, err := to.Write(part.Result.Blob); err != nil {
			return err
		}
	}
}

type object = map[string]any

func (c *Client) call(ctx context.Context, method string, request, reply any) error {
	body, err := c.open(ctx, method, request)
	if err != nil {
		return err
	}
	defer body.Close()
	if reply == nil {
		reply = &struct{}{}
	}
	return json.NewDecoder(body).Decode(reply)
}

func (c *Client) open(ctx context.Context, method string, arguments any) (io.ReadCloser, error) {
	content, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+"/v3/"+method, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &Error{}
	if json.NewDecoder(response.Body).Decode(refusal) != nil || refusal.Message == "" {
		return nil, fmt.Errorf("etcd answered %s", response.Status)
	}
	return nil, refusal
}
