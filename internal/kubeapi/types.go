package kubeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Nodes is the path of the Node collection.
const Nodes = "/api/v1/nodes"

// Metadata is the part of an object that names it.
type Metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
}

// Condition is one aspect of an object's status.
type Condition struct {
	Type, Status, Reason, Message string
	LastTransitionTime            time.Time
}

// Conditions are all aspects of an object's status.
type Conditions []Condition

// Find returns the condition of a type, or an empty one.
func (c Conditions) Find(kind string) Condition {
	for _, condition := range c {
		if condition.Type == kind {
			return condition
		}
	}
	return Condition{}
}

// Taint keeps pods off a node.
type Taint struct {
	Key       string `json:"key"`
	Value     string `json:"value,omitempty"`
	Effect    string `json:"effect"`
	TimeAdded string `json:"timeAdded,omitempty"`
}

// ParseTaint reads a valid text of the form key[=value]:Effect.
func ParseTaint(text string) Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return Taint{Key: key, Value: value, Effect: effect}
}

// Node is a Kubernetes Node.
type Node struct {
	Metadata Metadata
	Spec     struct {
		PodCIDR       string
		ProviderID    string
		Unschedulable bool
		Taints        []Taint
	}
	Status struct {
		Addresses  []struct{ Type, Address string }
		Conditions Conditions
		NodeInfo   struct{ KubeletVersion string }
	}
}

// InternalIP returns the node's IPv4 address, which is invalid until it has one.
func (n Node) InternalIP() netip.Addr {
	for _, entry := range n.Status.Addresses {
		if address, err := netip.ParseAddr(entry.Address); err == nil && entry.Type == "InternalIP" && address.Is4() {
			return address
		}
	}
	return netip.Addr{}
}

// Pod is a Kubernetes Pod.
type Pod struct {
	Metadata Metadata
	Spec     struct{ NodeName, PriorityClassName string }
	Status   struct {
		Phase, PodIP                             string
		Conditions                               Conditions
		InitContainerStatuses, ContainerStatuses []struct {
			Name, Image      string
			State, LastState ContainerState
		}
	}
}

// ContainerState says why a container does not run.
type ContainerState struct {
	Waiting, Terminated *struct{ Reason, Message string }
}

// Problem says why the pod is not ready, and is empty if it is.
func (p Pod) Problem() string {
	if p.Status.Conditions.Find("Ready").Status == "True" {
		return ""
	}
	if scheduled := p.Status.Conditions.Find("PodScheduled"); scheduled.Status == "False" {
		return "not scheduled: " + scheduled.Message
	}
	for _, container := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if state := cmp.Or(container.State.Waiting, container.State.Terminated); state != nil && state.Reason != "Completed" {
			message := state.Message
			if last := container.LastState.Terminated; last != nil {
				message = cmp.Or(last.Message, message)
			}
			return strings.TrimSuffix(fmt.Sprintf("%s (image %s): %s", state.Reason, container.Image, strings.TrimSpace(message)), ": ")
		}
	}
	return strings.ToLower(p.Status.Phase) + ", not ready"
}

// ConfigMap is a Kubernetes ConfigMap.
type ConfigMap struct {
	Metadata Metadata          `json:"metadata"`
	Data     map[string]string `json:"data"`
}

// ObjectPath returns the path of an object whose resource is the English plural of its kind.
func ObjectPath(object json.RawMessage) (string, error) {
	var head struct {
		APIVersion, Kind string
		Metadata         Metadata
	}
	if err := json.Unmarshal(object, &head); err != nil {
		return "", err
	}
	if head.APIVersion == "" || head.Kind == "" || head.Metadata.Name == "" {
		return "", errors.New("an object lacks its apiVersion, kind or name")
	}
	path := "/api/"
	if strings.Contains(head.APIVersion, "/") {
		path = "/apis/"
	}
	path += head.APIVersion
	if head.Metadata.Namespace != "" {
		path += "/namespaces/" + head.Metadata.Namespace
	}
	return path + "/" + plural(strings.ToLower(head.Kind)) + "/" + head.Metadata.Name, nil
}

func plural(kind string) string {
	switch stem, endsInY := strings.CutSuffix(kind, "y"); {
	case kind == "endpoints":
		return kind
	case strings.HasSuffix(kind, "s"):
		return kind + "es"
	case endsInY && strings.TrimRight(stem, "aeou") == stem:
		return stem + "ies"
	}
	return kind + "s"
}
