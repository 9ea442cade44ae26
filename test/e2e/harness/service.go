//go:build e2e && linux

package harness

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Expose starts the pod front, gives it a load balancer as a user would, and returns the pod once its answer comes through that.
func Expose(t *testing.T) (pod Pod, address string) {
	t.Helper()
	Create(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: front, labels: {app: front}}\nspec: "+(&Lab{Image: os.Getenv("LAB_IMAGE")}).WebPod())
	Kubectl(t, "expose", "pod", "front", "--type=LoadBalancer", "--port=80", "--target-port=8080").OK(t)
	pod, address = ReadyPods(t, "app=front", 1)[0], AwaitIngress(t, "front")
	AwaitAnswer(t, "http://"+address, pod.Node)
	return pod, address
}

// AwaitIngress returns a Service's first address.
func AwaitIngress(t *testing.T, service string) (address string) {
	t.Helper()
	Eventually(t, service+" has an address", func() error {
		if address = Kubectl(t, "get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}").Stdout; address == "" {
			return fmt.Errorf("its warnings are:\n%s", Warnings(t, service))
		}
		return nil
	})
	return address
}

// AwaitAnswer returns when curl gets the text from a URL.
func AwaitAnswer(t *testing.T, url, want string) {
	t.Helper()
	Eventually(t, url+" answers "+want, func() error {
		if got := Run(t, "curl", "-sS", "--max-time", "3", url); strings.TrimSpace(got.Stdout) != want {
			return fmt.Errorf("curl says %s", got.Output())
		}
		return nil
	})
}

// Warnings returns the warning Events of the things with a name.
func Warnings(t *testing.T, name string) string {
	t.Helper()
	return Kubectl(t, "get", "events", "-A", "--field-selector", "type=Warning,involvedObject.name="+name, "-o", `jsonpath={range .items[*]}{.message}{"\n"}{end}`).Output()
}

// AwaitOutput returns when kubectl's output, or its error, has the text.
func AwaitOutput(t *testing.T, want string, arguments ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("kubectl %s says %q", strings.Join(arguments, " "), want), func() error {
		if got := Kubectl(t, arguments...).Output(); !strings.Contains(got, want) {
			return fmt.Errorf("it says %s", got)
		}
		return nil
	})
}

// AwaitWarning returns when something with that name has a warning Event with the text.
func AwaitWarning(t *testing.T, name, want string) {
	t.Helper()
	AwaitOutput(t, want, "get", "events", "-A", "--field-selector", "type=Warning,involvedObject.name="+name)
}

// NodeFacts is a template for what a cloud controller gives a Node.
const NodeFacts = `jsonpath={.spec.providerID} {.metadata.labels.beta\.kubernetes\.io/instance-type} {.metadata.labels.topology\.kubernetes\.io/region} ` +
	`{.metadata.labels.topology\.kubernetes\.io/zone} {.status.addresses[?(@.type=="ExternalIP")].address}`
