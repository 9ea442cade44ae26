package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// inMemory lets a test's clock run ahead.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder, served := httptest.NewRecorder(), r.Clone(r.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	m.ServeHTTP(recorder, served)
	return recorder.Result(), nil
}

type listener struct {
	mu    sync.Mutex
	heard []string
}

func (l *listener) Detail(string, ...any) {}
func (l *listener) Waiting(string, error) {}
func (l *listener) Warn(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = append(l.heard, fmt.Sprintf(format, args...))
}

func start(t *testing.T, options hetznerfake.Options) (*hetznerfake.Fake, *Client, *listener) {
	fake, err := hetznerfake.New("")
	if err != nil {
		t.Fatal(err)
	}
	fake.Set(options)
	l := &listener{}
	return fake, NewOver("http://hetzner.test/v1", hetznerfake.Token, inMemory{fake}, l), l
}

func limitedAt(number int, reset time.Duration) hetznerfake.Options {
	return hetznerfake.Options{Hook: func(r hetznerfake.Request) (fault hetznerfake.Fault) {
		if r.Number == number {
			fault = hetznerfake.Fault{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded", Reset: reset}
		}
		return fault
	}}
}

func createVolume(ctx context.Context, c *Client, n int) error {
	return c.Act(ctx, http.MethodPost, "volumes", map[string]any{"name": fmt.Sprint("v", n), "size": 10, "location": "fsn1"})
}

func TestARefusalHoldsBackEveryRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, c, l := start(t, limitedAt(1, 40*time.Second))
		reset := time.Now().Add(40 * time.Second)
		var all sync.WaitGroup
		for n := range 5 {
			all.Go(func() {
				time.Sleep(time.Duration(n) * time.Second)
				if err := createVolume(t.Context(), c, n); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if next := fake.Requests()[1].At; next.Before(reset) || len(fake.Inventory()) != 5 {
			t.Errorf("the next request came %s before the reset, and there are %d volumes", reset.Sub(next), len(fake.Inventory()))
		}
		if len(l.heard) != 1 || !strings.Contains(l.heard[0], "rate limited until "+clock(reset)) {
			t.Errorf("the user heard %q", l.heard)
		}
	})
}

func TestAResetPastTheDeadlineFailsAtOnceWithThatReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c, _ := start(t, limitedAt(1, time.Hour))
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		err := createVolume(ctx, c, 1)
		if text := fmt.Sprint(err); !strings.Contains(text, "rate limited until") || !strings.Contains(text, "past the deadline") || ctx.Err() != nil || plan.IsTransient(err) {
			t.Errorf("got %v, and the context has %v", err, ctx.Err())
		}
	})
}

func TestTheProjectsOtherUsersKeepTheirShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, c, l := start(t, hetznerfake.Options{})
		fake.Spend(500)
		least := 500
		for range 1000 {
			request, _ := c.sdk.NewRequest(t.Context(), http.MethodGet, "/volumes", nil)
			if err := c.Read(t.Context(), "volumes", nil); err != nil {
				t.Fatal(err)
			}
			if len(fake.Requests())%100 == 0 {
				other, _ := c.sdk.Do(request, nil)
				least = min(least, other.Meta.Ratelimit.Remaining)
			}
		}
		if least < 350 || len(l.heard) != 1 || !strings.Contains(l.heard[0], "to leave room for its other users") {
			t.Errorf("the allowance fell to %d, and the user heard %q", least, l.heard)
		}
	})
}

func TestAnEmptyAllowanceIsNotAwaitedForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, c, _ := start(t, hetznerfake.Options{})
		fake.Spend(0)
		began := time.Now()
		if err := createVolume(t.Context(), c, 1); err != nil || time.Since(began) > 2*time.Minute {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestActionsAreAwaitedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, c, _ := start(t, hetznerfake.Options{ActionTime: 20 * time.Second})
		var all sync.WaitGroup
		for n := range 100 {
			all.Go(func() {
				if err := createVolume(t.Context(), c, n); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if polls := len(slices.DeleteFunc(fake.Requests(), hetznerfake.Request.IsWrite)); polls > 20 {
			t.Errorf("%d requests waited for 100 actions", polls)
		}
	})
}

func TestAnActionThatNeverEndsIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c, _ := start(t, hetznerfake.Options{ActionTime: time.Hour})
		if err := createVolume(t.Context(), c, 1); !strings.Contains(fmt.Sprint(err), "action create_volume (101): gave up after 20m0s") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnAnswerThatIsNotHetznersIsNeverAnEmptyList(t *testing.T) {
	for body, want := range map[string]string{
		`{}`: "no usable servers", `{"servers": []}`: "no usable meta", `<html>`: "no usable answer", `404`: "check HCLOUD_ENDPOINT",
	} {
		synctest.Test(t, func(t *testing.T) {
			c := NewOver("http://hetzner.test", "t", inMemory{http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if body == "404" {
					w.WriteHeader(http.StatusNotFound)
				}
				fmt.Fprint(w, body)
			})}, &listener{})
			if _, err := List[struct{}](t.Context(), c, "servers", nil); !strings.Contains(fmt.Sprint(err), want) || Is(err, NotFound) {
				t.Errorf("%s: got %v", body, err)
			}
		})
	}
}
