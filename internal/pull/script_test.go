package pull

import (
	"os/exec"
	"strings"
	"testing"
)

func TestUsersTextStaysTextInTheScript(t *testing.T) {
	const text = "a'b $(echo c) `d`\nSLIPWAY_END\ne"
	boot := Boot{Folder: Folder{Bucket: "b", Region: "eu-west-1", Prefix: text}, Agent: "0", Proxy: text}
	if ends := strings.Count(Script(boot), "\nSLIPWAY_END\n"); ends != 3 {
		t.Errorf("three files have %d ends", ends)
	}
	settings, _, _ := strings.Cut(startScript(boot), fetchAgent)
	got, err := exec.Command("sh", "-c", settings+`printf '%s|%s' "$https_proxy" "$object"`).Output()
	if want := text + "|/b/a%27b%20%24%28echo%20c%29%20%60d%60%0ASLIPWAY_END%0Ae/software/0"; err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
