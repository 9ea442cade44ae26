package awsapi

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

// Tags are a thing's tags, by key.
type Tags map[string]string

// UnmarshalXML reads EC2's tagSet.
func (t *Tags) UnmarshalXML(decoder *xml.Decoder, start xml.StartElement) error {
	var set struct {
		Items []struct {
			Key   string `xml:"key"`
			Value string `xml:"value"`
		} `xml:"item"`
	}
	err := decoder.DecodeElement(&set, &start)
	*t = Tags{}
	for _, item := range set.Items {
		(*t)[item.Key] = item.Value
	}
	return err
}

func (t Tags) include(wanted Tags) bool {
	for key, value := range wanted {
		if found, has := t[key]; !has || found != value {
			return false
		}
	}
	return true
}

func (t Tags) filters() (url.Values, error) {
	if len(t) == 0 {
		return nil, errors.New("no tag was given to select by")
	}
	values := url.Values{"MaxResults": {"500"}}
	for i, key := range slices.Sorted(maps.Keys(t)) {
		values.Set(fmt.Sprintf("Filter.%d.Name", i+1), "tag:"+key)
		values.Set(fmt.Sprintf("Filter.%d.Value.1", i+1), t[key])
	}
	return values, nil
}

// Instance is an EC2 instance.
type Instance struct {
	ID string `xml:"instanceId"`
	// State is pending, running, stopping, stopped, shutting-down or terminated.
	State         string     `xml:"instanceState>name"`
	Zone          string     `xml:"placement>availabilityZone"`
	Type          string     `xml:"instanceType"`
	Address       netip.Addr `xml:"privateIpAddress"`
	PublicAddress netip.Addr `xml:"ipAddress"`
	PrivateName   string     `xml:"privateDnsName"`
	Launched      time.Time  `xml:"launchTime"`
	// Profile is the ARN of its instance profile.
	Profile string `xml:"iamInstanceProfile>arn"`
	Tags    Tags   `xml:"tagSet"`
}

// Ended reports whether the instance will never run again.
func (i Instance) Ended() bool { return i.State == "shutting-down" || i.State == "terminated" }

// Instances returns the instances that have all these tags, in any state, from the oldest.
func (c *Client) Instances(ctx context.Context, tags Tags) ([]Instance, error) {
	values, err := tags.filters()
	if err != nil {
		return nil, err
	}
	found, err := c.instances(ctx, values)
	found = slices.DeleteFunc(found, func(i Instance) bool { return !i.Tags.include(tags) })
	slices.SortStableFunc(found, func(a, b Instance) int { return a.Launched.Compare(b.Launched) })
	return found, err
}

// Instance returns one instance, or ErrNotFound. EC2 also says that of one that is seconds old.
func (c *Client) Instance(ctx context.Context, id string) (Instance, error) {
	if id == "" {
		return Instance{}, errors.New("no instance was named")
	}
	found, err := c.instances(ctx, url.Values{"InstanceId.1": {id}})
	if err != nil {
		return Instance{}, err
	}
	if at := slices.IndexFunc(found, func(i Instance) bool { return i.ID == id }); at >= 0 {
		return found[at], nil
	}
	return Instance{}, fmt.Errorf("instance %s: %w", id, ErrNotFound)
}

func (c *Client) instances(ctx context.Context, values url.Values) (all []Instance, err error) {
	for {
		var page struct {
			Items []Instance `xml:"reservationSet>item>instancesSet>item"`
			Next  string     `xml:"nextToken"`
		}
		if err := c.query(ctx, ec2, "DescribeInstances", values, &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Items...); page.Next == "" {
			return all, nil
		}
		values.Set("NextToken", page.Next)
	}
}

// Volume is an EBS volume.
type Volume struct {
	ID string `xml:"volumeId"`
	// State is creating, available, in-use, deleting, deleted or error.
	State       string       `xml:"status"`
	Zone        string       `xml:"availabilityZone"`
	GiB         int          `xml:"size"`
	Created     time.Time    `xml:"createTime"`
	Attachments []Attachment `xml:"attachmentSet>item"`
	Tags        Tags         `xml:"tagSet"`
}

// Attachment ties a volume to an instance.
type Attachment struct {
	Instance string `xml:"instanceId"`
	Device   string `xml:"device"`
	// State is attaching, attached, detaching, detached or busy.
	State string `xml:"status"`
}

// Volumes returns the volumes that have all these tags, in any state.
func (c *Client) Volumes(ctx context.Context, tags Tags) ([]Volume, error) {
	values, err := tags.filters()
	if err != nil {
		return nil, err
	}
	found, err := c.volumes(ctx, values)
	return slices.DeleteFunc(found, func(v Volume) bool { return !v.Tags.include(tags) }), err
}

// Volume returns one volume, or ErrNotFound.
func (c *Client) Volume(ctx context.Context, id string) (Volume, error) {
	if id == "" {
		return Volume{}, errors.New("no volume was named")
	}
	found, err := c.volumes(ctx, url.Values{"VolumeId.1": {id}})
	if err != nil {
		return Volume{}, err
	}
	if at := slices.IndexFunc(found, func(v Volume) bool { return v.ID == id }); at >= 0 {
		return found[at], nil
	}
	return Volume{}, fmt.Errorf("volume %s: %w", id, ErrNotFound)
}

func (c *Client) volumes(ctx context.Context, values url.Values) (all []Volume, err error) {
	for {
		var page struct {
			Items []Volume `xml:"volumeSet>item"`
			Next  string   `xml:"nextToken"`
		}
		if err := c.query(ctx, ec2, "DescribeVolumes", values, &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Items...); page.Next == "" {
			return all, nil
		}
		values.Set("NextToken", page.Next)
	}
}

// AttachVolume starts to attach a volume. Its Code is VolumeInUse if any instance has it already.
func (c *Client) AttachVolume(ctx context.Context, volume, instance, device string) error {
	return c.query(ctx, ec2, "AttachVolume", url.Values{"VolumeId": {volume}, "InstanceId": {instance}, "Device": {device}}, &struct{}{})
}
