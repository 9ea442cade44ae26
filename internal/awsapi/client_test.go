package awsapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

// answering returns a client of an AWS that gives these answers in turn, each a status and a body.
func answering(t *testing.T, answers ...any) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if len(answers) == 0 {
			t.Error("a request too many")
			return
		}
		w.WriteHeader(answers[0].(int))
		fmt.Fprint(w, answers[1])
		answers = answers[2:]
	}))
	t.Cleanup(server.Close)
	for _, name := range []string{"AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_S3"} {
		t.Setenv(name, server.URL)
	}
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "")
	return New("eu-west-1", Keys("id", "secret"))
}

func refusal(code string) string { return "<Error><Code>" + code + "</Code></Error>" }

func TestAnObjectIsAbsentOnlyIfS3SaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		answers []any
		absent  bool
	}{
		"no such key":           {[]any{404, refusal("NoSuchKey")}, true},
		"no such bucket":        {[]any{404, refusal("NoSuchBucket")}, false},
		"a proxy's page":        {[]any{404, "<html></html>"}, false},
		"denied and not listed": {[]any{403, refusal("AccessDenied"), 200, "<ListBucketResult><Contents><Key>key2</Key></Contents></ListBucketResult>"}, true},
		"denied and listed":     {[]any{403, refusal("AccessDenied"), 200, "<ListBucketResult><Contents><Key>key</Key></Contents></ListBucketResult>"}, false},
		"denied twice":          {[]any{403, refusal("AccessDenied"), 403, refusal("AccessDenied")}, false},
		"denied, half a list":   {[]any{403, refusal("AccessDenied"), 200, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"}, false},
	} {
		_, _, err := answering(t, c.answers...).Bucket("b", "eu-west-1").Get(t.Context(), "key")
		if err == nil || errors.Is(err, ErrNotFound) != c.absent {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAListIsWholeOrAnError(t *testing.T) {
	page := func(id, tag, next string) string {
		return "<DescribeInstancesResponse><reservationSet><item><instancesSet><item><instanceId>" + id + "</instanceId><tagSet><item><key>k</key><value>" + tag +
			"</value></item></tagSet></item></instancesSet></item></reservationSet><nextToken>" + next + "</nextToken></DescribeInstancesResponse>"
	}
	wanted := Tags{"k": "v"}
	found, err := answering(t, 200, page("i-1", "v", "2"), 503, refusal("RequestLimitExceeded"), 200, page("i-2", "other", "3"), 200, page("i-3", "v", "")).Instances(t.Context(), wanted)
	if err != nil || len(found) != 2 || found[1].ID != "i-3" {
		t.Errorf("got %v and %v", found, err)
	}
	for _, second := range [][]any{{200, "<html></html>"}, {403, refusal("UnauthorizedOperation")}} {
		if found, err := answering(t, append([]any{200, page("i-1", "v", "2")}, second...)...).Instances(t.Context(), wanted); err == nil || len(found) > 0 {
			t.Errorf("after %v, got %v and %v", second, found, err)
		}
	}
	if _, err := answering(t).Instances(t.Context(), nil); err == nil {
		t.Error("no tags select every instance")
	}
}
