package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// maxPassphraseSize keeps a file that was given by mistake from becoming one.
const maxPassphraseSize = 1024

func (a *app) passphraseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "passphrase",
		Short: "Give the keychain a passphrase, or another one",
		Long: `Give the keychain a passphrase, or another one. The identity and its mail stay the same.

PILLAR_PASSPHRASE is the present one, if there is any. The new one is asked for twice
at a terminal, and otherwise read from stdin. Earlier copies of keychain.json still
open as they did.`,
		Example: `  pillar passphrase
  pillar passphrase < /run/secrets/pillar`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inFolder(func(cmd *cobra.Command, home mailbox.Home, _ []string) error {
			id, err := a.home.Identity()
			if errors.Is(err, keychain.ErrWrongPassphrase) {
				id, err = home.Identity("") // The variable may be set for a keychain that has none yet.
			}
			if err != nil {
				return err
			}
			passphrase, err := readNewPassphrase(cmd)
			if err != nil {
				return err
			}
			if err := replaceKeychain(home, id, passphrase); err != nil {
				return err
			}
			a.say("Saved the keychain under the new passphrase. Put that in %s, and renew your backups.", cli.PassphraseVariable)
			return nil
		}),
	}
}

func readNewPassphrase(cmd *cobra.Command) (passphrase string, err error) {
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		passphrase, err = askTwice(cmd, fd)
	} else {
		var line []byte
		line, err = agentcmd.ReadText(cmd)
		passphrase = string(line)
	}
	switch {
	case err != nil:
		return "", err
	case passphrase == "":
		return "", errors.New("the new passphrase is empty; nothing was changed")
	// What a variable cannot hold, or a person would not type again, would lock the owner out.
	case len(passphrase) > maxPassphraseSize || printable.Line(passphrase) != passphrase:
		return "", errors.New("a passphrase is one line of printable UTF-8, of up to 1,024 bytes; nothing was changed")
	case strings.TrimSpace(passphrase) != passphrase:
		return "", errors.New("the new passphrase begins or ends with a space; nothing was changed")
	}
	return passphrase, nil
}

func askTwice(cmd *cobra.Command, fd int) (string, error) {
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }() // A terminal that is gone needs none.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{agentcmd.Stdin(cmd), cmd.ErrOrStderr()}, "")

	var answers [2]string
	for i, prompt := range []string{"New passphrase: ", "Again: "} {
		if answers[i], err = terminal.ReadPassword(prompt); err != nil {
			return "", errors.New("interrupted; nothing was changed")
		}
	}
	if answers[0] != answers[1] {
		return "", errors.New("the two passphrases differ; nothing was changed")
	}
	return answers[0], nil
}

// replaceKeychain leaves the old file or the new one, whenever it is stopped.
func replaceKeychain(home mailbox.Home, id *keychain.Identity, passphrase string) error {
	// Replacing a link would leave its target without the protection.
	path, err := filepath.EvalSymlinks(filepath.Join(string(home), "keychain.json"))
	if err != nil {
		return err
	}
	data, err := id.Export(passphrase)
	if err != nil {
		return err
	}
	return userfile.Replace(path, data)
}
