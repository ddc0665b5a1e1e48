package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/refusal"
)

const (
	keyVariable     = "PILLAR_EVM_KEY"
	railEVM         = "evm"
	railLedger      = "ledger"
	allowlistName   = "allowlist.json"
	maxSettingsSize = 64 << 10
)

var errBadSettings = &refusal.Error{Code: "escrow-bad-settings", Fix: "Complete the rail's settings; pillar-escrow init writes a template"}

// settings is rail.json. Paths in it start from the file's own folder.
type settings struct {
	Version int    `json:"version"`
	Rail    string `json:"rail"`
	// Handle is the home's own account. On a chain only a seller has to give it.
	Handle string `json:"handle"`

	Ledger string `json:"ledger,omitzero"`
	EVM    *chain `json:"evm,omitzero"`

	path string
}

type chain struct {
	ID           uint64 `json:"chainId"`
	Node         string `json:"node"`
	Allowlist    string `json:"allowlist"`
	RepriceAfter string `json:"repriceAfter,omitzero"`
	MaxGasPrice  uint64 `json:"maxGasPrice,omitzero"`
	MaxGas       uint64 `json:"maxGas,omitzero"`
}

func loadSettings(path string) (settings, error) {
	data, err := userfile.Read(path, maxSettingsSize)
	if err != nil {
		return settings{}, errBadSettings.WithCause(err)
	}
	return parseSettings(path, data)
}

func parseSettings(path string, data []byte) (settings, error) {
	s := settings{path: path}
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return s, s.fault("%w", err)
	}
	if head.Version != 1 {
		return s, s.fault("need version 1, got %d", head.Version)
	}
	if err := json.Unmarshal(data, &s, json.RejectUnknownMembers(true)); err != nil {
		return s, s.fault("%w", err)
	}
	s.Rail, s.Handle = strings.ToLower(strings.TrimSpace(s.Rail)), strings.TrimSpace(s.Handle)
	switch {
	case s.Rail != railEVM && s.Rail != railLedger:
		return s, s.fault(`"rail" is evm or ledger, not %.20q`, s.Rail)
	case s.Rail == railLedger && (s.Handle == "" || s.Ledger == ""):
		return s, s.fault(`fill in "handle" and "ledger"`)
	case s.Rail == railEVM && (s.EVM == nil || s.EVM.ID == 0):
		return s, s.fault(`fill in "chainId"`)
	}
	return s, nil
}

func (s settings) fault(format string, args ...any) error {
	return errBadSettings.WithCause(fmt.Errorf("%s: %w", s.path, fmt.Errorf(format, args...)))
}

func (s settings) resolve(path string) string {
	if path = strings.TrimSpace(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.path), path)
}

// open returns the account, and what to close afterwards.
func (s settings) open(ctx context.Context) (escrow.Rail, io.Closer, error) {
	if s.Rail == railEVM {
		rail, err := s.openChain(ctx)
		return rail, rail, err
	}
	ledger, err := s.openLedger()
	if err != nil {
		return nil, nil, err
	}
	rail, err := ledger.Rail(ctx, s.Handle)
	if err != nil {
		return nil, nil, errors.Join(err, ledger.Close())
	}
	return rail, ledger, nil
}

// openLedger creates none, so that a mistyped path is not taken for an empty ledger.
func (s settings) openLedger() (*zilligon.Ledger, error) {
	if s.Rail != railLedger {
		return nil, s.fault("the rail is %s, which has no ledger", s.Rail)
	}
	path := s.resolve(s.Ledger)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, s.fault("there is no ledger at %s", path)
	}
	return zilligon.OpenLedger(path, zilligon.Tip{})
}

func (s settings) openChain(ctx context.Context) (*evm.Rail, error) {
	if strings.TrimSpace(s.EVM.Node) == "" {
		return nil, s.fault(`fill in "node" with the URL of a JSON-RPC endpoint`)
	}
	cfg := evm.Config{URL: s.EVM.Node, ChainID: s.EVM.ID, Key: keyFromEnvironment, MaxGasPrice: s.EVM.MaxGasPrice, MaxGas: s.EVM.MaxGas}
	var err error
	if cfg.RepriceAfter, err = cli.ParseDuration(cmp.Or(s.EVM.RepriceAfter, "0")); err != nil {
		return nil, s.fault(`"repriceAfter": %w`, err)
	}
	if cfg.Allowlist, err = evm.LoadAllowlist(s.resolve(cmp.Or(s.EVM.Allowlist, allowlistName))); err != nil {
		return nil, err
	}
	rail, err := evm.New(cfg)
	if err != nil {
		return nil, err
	}
	if err := s.checkChain(ctx, rail); err != nil {
		return nil, errors.Join(err, rail.Close())
	}
	return rail, nil
}

// checkChain finds the mistakes that no waiting mends. A node that is down is waited for later.
func (s settings) checkChain(ctx context.Context, rail *evm.Rail) error {
	if s.Handle != "" {
		if handle, err := rail.ParseHandle(s.Handle); err != nil {
			return s.fault(`"handle": %w`, errors.Unwrap(err))
		} else if handle != rail.Handle() {
			return evm.ErrBadKey.WithCause(fmt.Errorf("%s is the key of %s, and %s names %s", keyVariable, rail.Handle(), s.path, handle))
		}
	}
	if _, err := rail.Head(ctx); errors.Is(err, evm.ErrWrongChain) {
		return err
	}
	return nil
}

func keyFromEnvironment() (string, error) {
	if key := os.Getenv(keyVariable); key != "" {
		return key, nil
	}
	return "", errors.New(keyVariable + " is not set")
}

// network is all that a seller needs of the rail: no node, key or allowlist.
func (s settings) network() (string, error) {
	if s.Rail == railEVM {
		return evm.Network(s.EVM.ID), nil
	}
	ledger, err := s.openLedger()
	if err != nil {
		return "", err
	}
	return ledger.Network(), ledger.Close()
}

// requireAsset lets --asset be left out only where there is one asset.
func (s settings) requireAsset(asset string) error {
	if s.Rail == railEVM && asset == "" {
		return errors.New("on a chain, give --asset: a symbol from the allowlist, or native")
	}
	return nil
}
