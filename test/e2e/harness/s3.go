//go:build e2e && linux

package harness

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// StartS3 runs SeaweedFS, which checks signatures as S3 does, on one of the lab's addresses.
// It returns the endpoint once the bucket takes objects.
func StartS3(t *testing.T, address, bucket, accessKey, secretKey string) (endpoint string) {
	t.Helper()
	if _, err := exec.LookPath("weed"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("weed is not on PATH; `make test` installs it where there is micromamba")
	}
	dir := t.TempDir()
	identities := WriteFile(t, "s3.json", fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Read:%[1]s", "Write:%[1]s", "List:%[1]s"],
  "credentials": [{"accessKey": %[2]q, "secretKey": %[3]q}]}]}`, bucket, accessKey, secretKey))
	Shell{}.startFor(t, testLimit, "", "weed", "server", "-dir="+dir, "-ip="+address, "-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=1000", "-volume.max=50",
		"-volume.minFreeSpace=100MiB", "-filer.localSocket="+dir+"/f", "-s3", "-s3.config="+identities, "-s3.localSocket="+dir+"/s", "-s3.port.iceberg=0")
	stored := 0
	Eventually(t, "SeaweedFS takes objects", func() error {
		for ; stored < 3; stored++ {
			request, err := http.NewRequest(http.MethodPut, "http://"+address+":8888/buckets/"+bucket+"/ready", strings.NewReader(strings.Repeat("x", 1<<16)))
			Must(t, err)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			if response.Body.Close(); response.StatusCode != http.StatusCreated {
				return fmt.Errorf("it answers %s", response.Status)
			}
		}
		_, err := Get("http://" + address + ":8333/status")
		return err
	})
	return "http://" + address + ":8333"
}
