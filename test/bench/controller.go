//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/slipway/slipway/internal/wait"
	"github.com/slipway/slipway/test/lab/openstackfake"
)

// controllerCase runs the real cloud controller beside a real API server, on the stand-in for a large OpenStack.
const controllerCase = "controller"

const (
	controllerNodes, controllerServices = 1000, 200
	mostControllerMiB                   = 150
	// mostQuietReads is far below one for each node, or for each Service.
	mostQuietReads = 50
)

type controllerTrial struct {
	cloud *openstackfake.Fake
	kube  kubernetes.Interface
}

func measureController(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dir, err := os.MkdirTemp(os.Getenv("LAB_DIR"), "controller")
	if err != nil {
		return err
	}
	t := controllerTrial{cloud: openstackfake.New()}
	server := httptest.NewServer(t.cloud)
	defer server.Close()
	var kubeconfig string
	if t.kube, kubeconfig, err = startAPIServer(ctx, dir); err != nil {
		return err
	}
	config := filepath.Join(dir, "cloud.conf")
	content := "[Global]\nauth-url=" + server.URL + "/identity\napplication-credential-id=a\napplication-credential-secret=b\n[LoadBalancer]\ncreate-monitor=true\n"
	if err := errors.Join(os.WriteFile(config, []byte(content), 0o600), t.populate(ctx)); err != nil {
		return err
	}
	controller := exec.CommandContext(ctx, "slipway-cloud-controller", "--cloud-provider=openstack", "--cloud-config="+config, "--kubeconfig="+kubeconfig, "--resync-period=15s")
	if controller.Stderr, err = os.Create(filepath.Join(dir, "controller.log")); err != nil {
		return err
	}
	if err := errors.Join(controller.Start(), t.awaitMembers(ctx, controllerNodes)); err != nil {
		return err
	}

	// The first resync after a change reads each pool's members once.
	if err := awaitResyncs(ctx, 3); err != nil {
		return err
	}
	t.cloud.TakeRequests()
	if err := awaitResyncs(ctx, 1); err != nil {
		return err
	}
	quiet := t.cloud.TakeRequests()
	if err := errors.Join(t.addNode(ctx, controllerNodes), t.awaitMembers(ctx, controllerNodes+1), awaitResyncs(ctx, 2)); err != nil {
		return err
	}
	joining := t.cloud.TakeRequests()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", controller.Process.Pid))
	if err != nil {
		return err
	}
	return reportController(quiet, joining, numberAfter(`VmHWM:\s*`, string(status))/1024)
}

func numberAfter(pattern, text string) int {
	match := append(regexp.MustCompile(`(?m)^`+pattern+`(\d+)`).FindStringSubmatch(text), "", "")
	number, _ := strconv.Atoi(match[1]) // Without a match it is zero.
	return number
}

func reportController(quiet, joining []string, peakMiB int) error {
	writes := func(requests []string) []string {
		return slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return strings.HasPrefix(r, http.MethodGet) })
	}
	others := slices.DeleteFunc(writes(joining), func(r string) bool { return strings.HasSuffix(r, "/members") })
	updates := len(writes(joining)) - len(others)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "CONTROLLER, %d NODES, %d SERVICES\tMEASURED\tTARGET\tRESULT\n", controllerNodes, controllerServices)
	fmt.Fprintf(table, "quiet resync\t%d requests, %d writes\t%d requests, no write\t%s\n", len(quiet), len(writes(quiet)), mostQuietReads, verdict(len(quiet) <= mostQuietReads && len(writes(quiet)) == 0))
	fmt.Fprintf(table, "one new node\t%d member updates, %d other writes\t%d member updates\t%s\n", updates, len(others), controllerServices, verdict(updates == controllerServices))
	fmt.Fprintf(table, "peak memory\t%d MiB\t%d MiB\t%s\n", peakMiB, mostControllerMiB, verdict(peakMiB > 0 && peakMiB < mostControllerMiB))
	return table.Flush()
}

func (t controllerTrial) populate(ctx context.Context) error {
	for i := range controllerNodes {
		if err := t.addNode(ctx, i); err != nil {
			return err
		}
	}
	for i := range controllerServices {
		if _, err := t.kube.CoreV1().Services("default").Create(ctx, &v1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)}, Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// addNode registers one as a kubelet does, with the 50 images that a busy one reports.
func (t controllerTrial) addNode(ctx context.Context, number int) error {
	name := fmt.Sprint("node-", number)
	_, address := t.cloud.AddServer(name)
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: cloudapi.TaintExternalCloudProvider, Effect: v1.TaintEffectNoSchedule}}},
		Status: v1.NodeStatus{
			Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}, Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
	for i := range 50 {
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{Names: []string{fmt.Sprintf("registry.example.com/team/app@sha256:%064d", i), fmt.Sprint("registry.example.com/team/app:", i)}})
	}
	_, err := t.kube.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

func (t controllerTrial) awaitMembers(ctx context.Context, want int) error {
	return wait.Until(ctx, wait.Condition{What: "the load balancers", Limit: 15 * time.Minute, Pause: time.Second, Check: func(context.Context) error {
		full := slices.DeleteFunc(t.cloud.All("pools"), func(pool openstackfake.Thing) bool { return t.cloud.Members(pool["id"].(string)) != want })
		if addresses := len(t.cloud.All("floatingips")); len(full) != controllerServices || addresses != controllerServices {
			return fmt.Errorf("%d pools have all %d nodes, and there are %d floating IPs", len(full), want, addresses)
		}
		return nil
	}})
}

// awaitResyncs returns just after the last of so many more has ended.
func awaitResyncs(ctx context.Context, count int) error {
	goal := -1
	return wait.Until(ctx, wait.Condition{What: "the controller's resyncs", Limit: 10 * time.Minute, Check: func(context.Context) error {
		response, err := http.Get("http://127.0.0.1:6447/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		done := numberAfter("slipway_cloud_resyncs_total ", string(metrics))
		if goal < 0 {
			goal = done + count
		}
		if err == nil && done < goal {
			err = fmt.Errorf("%d of %d have ended", done, goal)
		}
		return err
	}})
}
