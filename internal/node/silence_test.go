//go:build linux

package node

import (
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
)

func TestSilenceIsNoticedAndForgiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		start, heard := time.Now(), make(chan string, 10)
		go func() {
			_, _ = io.Copy(io.Discard, listenTo(near, func(silent bool) { heard <- fmt.Sprint(time.Since(start), " ", silent) }))
		}()
		ping := nodeapi.Pings().SendPingTimeout
		for _, pause := range []time.Duration{ping, ping, 20 * time.Second} {
			time.Sleep(pause)
			fmt.Fprint(far, "x")
		}
		far.Close()
		if got := <-heard + ", " + <-heard; got != "32s true, 40s false" {
			t.Error(got)
		}
	})
}
