package controller

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "slipway_cloud_requests_total", Help: "Requests to the cloud's APIs. The code is 0 where no reply came.",
	}, []string{"service", "method", "code"})
	durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "slipway_cloud_request_duration_seconds", Help: "How long the cloud's APIs took to begin their replies.",
	}, []string{"service", "method"})
	orphans = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "slipway_cloud_orphaned_balancers", Help: "Load balancers that have the cluster's ID and no Service.",
	})
	resyncs = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "slipway_cloud_resyncs_total", Help: "Times that all load balancers were compared with their Services.",
	})
)

func init() { legacyregistry.RawMustRegister(requests, durations, orphans, resyncs) }

type metered struct {
	service string
	next    http.RoundTripper
}

// Meter counts the requests that pass a transport.
func Meter(service string, transport http.RoundTripper) http.RoundTripper {
	return metered{service, transport}
}

func (m metered) RoundTrip(request *http.Request) (*http.Response, error) {
	began, code := time.Now(), 0
	response, err := m.next.RoundTrip(request)
	if err == nil {
		code = response.StatusCode
	}
	requests.WithLabelValues(m.service, request.Method, strconv.Itoa(code)).Inc()
	durations.WithLabelValues(m.service, request.Method).Observe(time.Since(began).Seconds())
	return response, err
}
