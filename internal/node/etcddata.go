//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/nodeapi"
)

func stageRestore(ctx context.Context, restore nodeapi.Restore, content io.Reader) error {
	if err := MountEtcd(ctx); err != nil && !errors.Is(err, errNoVolume) {
		return err
	}
	journal, err := openJournal(journalPath)
	if err != nil {
		return err
	}
	dataDir := []nodeapi.Directory{{Path: nodeapi.EtcdDataDir, Mode: 0o700}}
	if err := errors.Join(journal.note(nodeapi.Config{Directories: dataDir}), writeAll(journal, dataDir, nil)); err != nil {
		return err
	}
	return etcddata.Stage(ctx, nodeapi.EtcdDataDir, restore, content)
}

func (s *session) swapEtcdData(ctx context.Context, swap nodeapi.Swap) (none struct{}, err error) {
	if _, err := s.stopUnits(ctx, []string{"etcd"}); err != nil {
		return none, err
	}
	if err := MountEtcd(ctx); err != nil && !errors.Is(err, errNoVolume) {
		return none, err
	}
	return none, etcddata.Swap(nodeapi.EtcdDataDir, swap)
}

func sendBackup(w http.ResponseWriter, r *http.Request) {
	var id backup.ID
	var content io.ReadCloser
	err := json.NewDecoder(r.Body).Decode(&id)
	if err == nil {
		content, err = upkeep.OpenBackup(r.Context(), id)
	}
	if err != nil {
		reply(w, nil, err)
		return
	}
	defer content.Close()
	_, _ = io.Copy(w, content) // the reader checks that it is whole
}
