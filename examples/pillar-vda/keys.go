package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/vda"
)

var errNotAnExtension = &refusal.Error{Code: "vda-not-an-extension", Fix: "The key directory is older than the other or was rewritten; do not take it in the other's place"}

// keyFile is the --keys flag. It has no default, since the file decides whom to trust.
type keyFile struct{ path string }

func keysFlag(cmd *cobra.Command) *keyFile {
	k := &keyFile{}
	cmd.Flags().StringVar(&k.path, "keys", "", "the key directory's `file` (required)")
	_ = cmd.MarkFlagRequired("keys") // The flag exists.
	return k
}

func (k *keyFile) load() (*vda.Directory, error) { return load(k.path, vda.ParseDirectory) }

// open checks the documents at paths.
func (k *keyFile) open(paths []string) (*vda.Directory, []vda.Document, error) {
	directory, err := k.load()
	documents := make([]vda.Document, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		documents[i], err = load(paths[i], directory.Open)
	}
	return directory, documents, err
}

// append adds a record under a lock, so that no revocation is lost to another writer.
func (k *keyFile) append(record vda.Record) (*vda.Directory, error) {
	path := k.path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()

	directory, mode := new(vda.Directory), fs.FileMode(0o644) // It holds no secret, and is there to be published.
	info, err := os.Stat(path)
	if err == nil {
		mode = info.Mode()
		directory, err = k.load()
	} else if errors.Is(err, fs.ErrNotExist) && record.Action == vda.Add {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	if directory, err = directory.Append(record); err != nil {
		return nil, err
	}
	return directory, userfile.ReplaceWith(path, func(temp *os.File) error {
		_, err := temp.Write(directory.Bytes())
		return errors.Join(err, temp.Chmod(mode))
	})
}

func (a *app) keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Keep a directory of verifiers' keys",
		Args:  agentcmd.Args(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		a.recordCommand(vda.Add, "NAME [KEY]", 1, "Give a verifier a key, by default the home's; creates the directory"),
		a.recordCommand(vda.Rotate, "NAME NEW-KEY", 2, "Replace a verifier's keys; what they signed until now stays good"),
		a.recordCommand(vda.Revoke, "NAME KEY", 2, "Void all that a key has ever signed"),
		a.listCommand(), a.extendsCommand(),
	)
	return cmd
}

func (a *app) recordCommand(action vda.Action, usage string, leastArgs int, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(action) + " " + usage, Short: short, Args: agentcmd.Args(leastArgs, 2)}
	keys := keysFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		key, err := a.givenOrOwnKey(args[1:])
		if err != nil {
			return err
		}
		directory, err := keys.append(vda.Record{Action: action, Verifier: args[0], Key: key})
		if err != nil {
			return err
		}
		return a.printDirectory(directory, nil)
	}
	return cmd
}

func (a *app) givenOrOwnKey(given []string) (keychain.PublicKey, error) {
	if len(given) > 0 {
		return keychain.ParsePublicKey(given[0])
	}
	home, err := a.home.Folder()
	if err != nil {
		return keychain.PublicKey{}, err
	}
	peer, err := home.Peer()
	return peer.PublicKey, err
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Print the directory's id and its records", Args: agentcmd.Args(0, 0)}
	keys := keysFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		directory, err := keys.load()
		if err != nil {
			return err
		}
		return a.printDirectory(directory, directory.Records())
	}
	return cmd
}

func (a *app) extendsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "extends EARLIER",
		Short: "Check that the directory only appends to an earlier one, given by its id or its file",
		Args:  agentcmd.Args(1, 1),
	}
	keys := keysFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		directory, err := keys.load()
		if err != nil {
			return err
		}
		var earlier vda.Hash
		if earlier.UnmarshalText([]byte(strings.TrimSpace(args[0]))) != nil {
			other, err := load(args[0], vda.ParseDirectory)
			if err != nil {
				return err
			}
			earlier = other.ID()
		}
		if !directory.Extends(earlier) {
			return errNotAnExtension.WithCause(fmt.Errorf("%s does not begin with %s", keys.path, earlier))
		}
		return a.printDirectory(directory, nil)
	}
	return cmd
}

func (a *app) printDirectory(directory *vda.Directory, records []vda.Record) error {
	rows := [][]string{{directory.ID().String()}}
	for _, r := range records {
		rows = append(rows, []string{wiretime.Format(r.At), string(r.Action), r.Verifier, r.Key.String()})
	}
	return a.print(struct {
		ID      vda.Hash     `json:"directoryId"`
		Records []vda.Record `json:"records,omitzero"`
	}{directory.ID(), records}, rows)
}
