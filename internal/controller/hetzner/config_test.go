package hetzner

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

type settings = map[string]string

func read(secret, variables settings) (*config, error) {
	c, err := readConfig(controller.Source{Secret: secret, Getenv: func(name string) string { return variables[name] }})
	return c.(*config), err
}

func TestBothControllersNames(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("t\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]settings{
		{{"token": "t\n", "robot_user": "u", "robot_password": "p", "HROBOT_PERIOD": "300"}, {"HCLOUD_TOKEN": "older"}},
		{{"token": "t", "robot-user": "u", "robot-password": "p"}, {"ROBOT_CACHE_TIMEOUT": "5m"}},
		{nil, {"HCLOUD_TOKEN": "t", "HROBOT_USER": "u", "HROBOT_PASS": "p", "HROBOT_PERIOD": "300"}},
		{nil, {"HCLOUD_TOKEN_FILE": file, "ROBOT_USER": "u", "ROBOT_PASSWORD": "p", "ROBOT_CACHE_TIMEOUT": "5m"}},
	} {
		got, err := read(c[0], c[1])
		if text := fmt.Sprintln(got.token, got.robotUser, got.robotPassword, got.robotPeriod, err); text != "t u p 5m0s <nil>\n" {
			t.Errorf("%v: got %s", c, text)
		}
	}
}

func TestFaultsNameTheirSetting(t *testing.T) {
	for want, secret := range map[string]settings{
		"there is no API token":                   {"token": " "},
		"copy it again":                           {"token": "a b"},
		"both a user and a password":              {"robot_user": "u"},
		"HROBOT_PERIOD is not a time":             {"HROBOT_PERIOD": "often"},
		"endpoint is not a URL":                   {"endpoint": "api.example.com"},
		"USE_PRIVATE_IP is not true or false":     {"HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP": "ja"},
		`cloud_config: json: unknown field`:       {"cloud_config": `{"exclude_server": ["a"]}`},
		`cloud_config: the pattern "*"`:           {"cloud_config": `{"exclude_servers": ["*"]}`},
		"an empty one would exclude every node":   {"cloud_config": `{"exclude_servers": [""]}`},
		"something follows the closing brace":     {"cloud_config": `{"exclude_servers": []} {"exclude_servers": ["a"]}`},
		`write {"exclude_servers": ["name", "reg`: {"cloud_config": "exclude_servers: [a]"},
	} {
		if secret["token"] == "" {
			secret["token"] = "t"
		}
		if _, err := read(secret, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", secret, err, want)
		}
	}
}

func TestCheckReportsEachKey(t *testing.T) {
	fake, err := hetznerfake.New("")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(fake)
	defer server.Close()
	c, err := read(settings{"token": hetznerfake.Token, "network": "inner", "robot_user": hetznerfake.RobotUser, "robot_password": hetznerfake.RobotPassword, "cloud_confg": "x"}, settings{
		"HCLOUD_ENDPOINT": server.URL + "/v1", "HROBOT_ENDPOINT": server.URL + "/robot", "HCLOUD_LOAD_BALANCERS_LOCATION": "fsn2", "HCLOUD_LOAD_BALANCERS_TYPE": "lb21", "HCLOUD_DEBUG": "true",
	})
	if err != nil {
		t.Fatal(err)
	}
	report := fmt.Sprint(c.Check(t.Context(), controller.Cluster{Meter: controller.Meter}))
	for _, want := range []string{
		"{token verified", `{network failed the project has no network "inner"`, "{robot_user verified its account has 2", "{robot_password read }",
		"LOCATION failed Hetzner has no location \"fsn2\"; choose from: ash, fsn1", "TYPE verified", "{HCLOUD_DEBUG ignored", "did you mean cloud_config?",
	} {
		if !strings.Contains(report, want) || strings.Contains(report, hetznerfake.RobotPassword) {
			t.Errorf("no %s in %s", want, report)
		}
	}
}
