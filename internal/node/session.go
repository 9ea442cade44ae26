//go:build linux

// Package node is what the agent does on a machine for the command line: it
// compares the machine with a config, makes it match, reports on it, and takes
// everything back.
//
// Within Slipway it may import nodeapi, kubeapi, etcdapi, backup, pki, wait and the packages below it.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
)

// session serves one command line.
type session struct {
	// changing is held by each call that changes the machine.
	changing sync.RWMutex
	lock     *os.File
	// holder is set with lock, and can be read while a call has changing.
	holder atomic.Pointer[string]
	// leavesEtcdStart says that another part of the agent decides how etcd starts.
	leavesEtcdStart bool

	systemd    systemd
	transports transports
}

// ServeSession answers calls on a connection until the other end goes away.
func ServeSession(conn net.Conn) {
	s := &session{}
	mux := http.NewServeMux()
	handle(mux, nodeapi.CallLock, s.takeLock)
	handle(mux, nodeapi.CallPlan, s.plan)
	handle(mux, nodeapi.CallUnits, s.units)
	handle(mux, nodeapi.CallLog, unitLog)
	handle(mux, nodeapi.CallCertificates, certificates)
	handle(mux, nodeapi.CallBackups, upkeep.ListBackups)
	// It comes before the machine is locked, and takes a lock on the device.
	handle(mux, nodeapi.CallMountVolume, mountVolume)
	handle(mux, nodeapi.CallBackup, locked(s, upkeep.TakeBackup))
	handle(mux, nodeapi.CallConclude, locked(s, s.conclude))
	handle(mux, nodeapi.CallStop, locked(s, s.stopUnits))
	handle(mux, nodeapi.CallSwapEtcdData, locked(s, s.swapEtcdData))
	handle(mux, nodeapi.CallClaim, locked(s, claim))
	handle(mux, nodeapi.CallPrograms, locked(s, installPrograms))
	handle(mux, nodeapi.CallKeys, locked(s, publicKeys))
	handle(mux, nodeapi.CallApply, locked(s, s.apply))
	handle(mux, nodeapi.CallReset, locked(s, s.reset))
	handle(mux, nodeapi.CallDownload, shared(s, downloadAsset))
	receive(s, mux, nodeapi.CallAsset, receiveAsset)
	receive(s, mux, nodeapi.CallStageRestore, stageRestore)
	mux.HandleFunc("POST "+nodeapi.CallFetchBackup, sendBackup)
	s.proxy(mux, nodeapi.KubePrefix, nodeapi.PortAPI, pki.KubernetesCA, nodeapi.AdminCertificate)
	s.proxy(mux, nodeapi.EtcdPrefix, nodeapi.PortEtcdClient, pki.EtcdCA, nodeapi.EtcdCertificate)

	listener := &oneConnection{conn: make(chan net.Conn, 1), address: conn.LocalAddr()}
	listener.conn <- closeNotifier{listenTo(conn, s.showHolder), sync.OnceFunc(func() { close(listener.conn) })}
	server := &http.Server{Handler: mux, Protocols: nodeapi.Protocols(), HTTP2: nodeapi.Pings(), ReadHeaderTimeout: time.Minute}
	_ = server.Serve(listener) // it always ends with the connection

	// A change under way finishes, or stops at a safe point, before the lock is freed.
	s.showHolder(true)
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.holder.Store(nil); s.lock != nil {
		s.lock.Close()
	}
}

func handle[Request, Reply any](mux *http.ServeMux, name string, call func(context.Context, Request) (Reply, error)) {
	mux.HandleFunc("POST "+name, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			reply(w, nil, fmt.Errorf("the agent cannot read the call %s: %w", name, err))
			return
		}
		result, err := call(r.Context(), request)
		reply(w, result, err)
	})
}

func reply(w http.ResponseWriter, result any, err error) {
	if err != nil {
		failure := &nodeapi.Error{Message: err.Error()}
		if cause, ok := errors.AsType[*nodeapi.Error](err); ok {
			failure.Busy = cause.Busy
		}
		result = failure
		w.WriteHeader(http.StatusBadGateway)
	}
	_ = json.NewEncoder(w).Encode(result) // a caller that has gone needs no answer
}

var errNotLocked = errors.New("this session does not hold the machine's lock")

// locked makes a call the only one that changes the machine.
func locked[Request, Reply any](s *session, call func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	return holding(s, &s.changing, call)
}

// shared is locked for calls of which several may run at once.
func shared[Request, Reply any](s *session, call func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	return holding(s, s.changing.RLocker(), call)
}

func holding[Request, Reply any](s *session, turn sync.Locker, call func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	return func(ctx context.Context, request Request) (result Reply, err error) {
		turn.Lock()
		defer turn.Unlock()
		if s.lock == nil {
			return result, errNotLocked
		}
		return call(ctx, request)
	}
}

// receive serves a call whose body is a file. Several may run at once.
func receive[Description any](s *session, mux *http.ServeMux, name string, call func(context.Context, Description, io.Reader) error) {
	mux.HandleFunc("POST "+name, func(w http.ResponseWriter, r *http.Request) {
		s.changing.RLock()
		defer s.changing.RUnlock()
		var description Description
		err := json.Unmarshal([]byte(r.Header.Get(nodeapi.DescriptionHeader)), &description)
		if s.lock == nil {
			err = errNotLocked
		}
		if err == nil {
			err = call(r.Context(), description, r.Body)
		}
		reply(w, struct{}{}, err)
	})
}
