package controller

import (
	"fmt"
	"log/slog"
	"regexp"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
)

// repeatAfter is well within the hour for which Kubernetes keeps an Event.
const repeatAfter = 10 * time.Minute

// events says each thing once in a while, since client-go drops all Events of an object that has had many.
type events struct {
	recorder record.EventRecorder
	said     *cache.Expiring
}

func newEvents(recorder record.EventRecorder) *events {
	return &events{recorder: recorder, said: cache.NewExpiring()}
}

type object interface {
	runtime.Object
	metav1.Object
}

// passingDetails differ between two reports of one fault.
var passingDetails = regexp.MustCompile(`req-[-0-9a-f]+|\d\d:\d\d:\d\d`)

// hasSaid returns false once in a while.
func (e *events) hasSaid(key string) bool {
	_, said := e.said.Get(key)
	if !said {
		e.said.Set(key, nil, repeatAfter)
	}
	return said
}

func (e *events) warn(about object, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	key := string(about.GetUID()) + reason + passingDetails.ReplaceAllString(message, "")
	if !e.hasSaid(key) {
		slog.Warn(message, "reason", reason, "namespace", about.GetNamespace(), "name", about.GetName())
		e.recorder.Event(about, v1.EventTypeWarning, reason, message)
	}
}
