package awsapi

import (
	"context"
	"fmt"
	"net/url"
	"strings"
)

// Group is an Auto Scaling group.
type Group struct {
	Name string
	Tags Tags
	// Instances holds the lifecycle state of each instance, such as InService, by its ID.
	Instances map[string]string
}

// Group returns the Auto Scaling group of a name, or ErrNotFound.
// An instance's tag aws:autoscaling:groupName names its own.
func (c *Client) Group(ctx context.Context, name string) (Group, error) {
	var answer struct {
		Groups []struct {
			Name      string                        `xml:"AutoScalingGroupName"`
			Tags      []struct{ Key, Value string } `xml:"Tags>member"`
			Instances []struct {
				ID    string `xml:"InstanceId"`
				State string `xml:"LifecycleState"`
			} `xml:"Instances>member"`
		} `xml:"DescribeAutoScalingGroupsResult>AutoScalingGroups>member"`
	}
	if err := c.query(ctx, autoScaling, "DescribeAutoScalingGroups", url.Values{"AutoScalingGroupNames.member.1": {name}}, &answer); err != nil {
		return Group{}, err
	}
	for _, found := range answer.Groups {
		if found.Name != name {
			continue
		}
		group := Group{Name: name, Tags: Tags{}, Instances: map[string]string{}}
		for _, tag := range found.Tags {
			group.Tags[tag.Key] = tag.Value
		}
		for _, instance := range found.Instances {
			group.Instances[instance.ID] = instance.State
		}
		return group, nil
	}
	return Group{}, fmt.Errorf("the Auto Scaling group %s: %w", name, ErrNotFound)
}

// BalancerHost returns the DNS name of a network load balancer, or ErrNotFound.
func (c *Client) BalancerHost(ctx context.Context, name string) (string, error) {
	var answer struct {
		Balancers []struct{ LoadBalancerName, DNSName string } `xml:"DescribeLoadBalancersResult>LoadBalancers>member"`
	}
	if err := c.query(ctx, balancing, "DescribeLoadBalancers", url.Values{"Names.member.1": {name}}, &answer); err != nil {
		return "", err
	}
	for _, found := range answer.Balancers {
		if found.LoadBalancerName == name {
			return found.DNSName, nil
		}
	}
	return "", fmt.Errorf("the load balancer %s: %w", name, ErrNotFound)
}

// Role is an IAM role.
type Role struct {
	ID   string `xml:"RoleId"`
	Name string `xml:"RoleName"`
	ARN  string `xml:"Arn"`
}

// ProfileRoles returns the roles of an instance profile, given by name or ARN, or ErrNotFound.
func (c *Client) ProfileRoles(ctx context.Context, profile string) ([]Role, error) {
	var answer struct {
		Roles []Role `xml:"GetInstanceProfileResult>InstanceProfile>Roles>member"`
	}
	name := profile[strings.LastIndex(profile, "/")+1:]
	err := c.query(ctx, iam, "GetInstanceProfile", url.Values{"InstanceProfileName": {name}}, &answer)
	return answer.Roles, err
}
