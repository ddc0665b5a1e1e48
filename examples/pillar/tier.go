package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/tier"
)

func (a *app) tierCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tier",
		Short: "Show, issue or install a grant of larger budgets at carriers",
		Long: `Show, issue or install a tier grant, which raises a sender's budgets at every
carrier that has its issuer's public key among its --tier-issuers.`,
		Example: `  pillar tier issue "$UUAID" org --expires 90d
  pillar tier install tier-grant-0123456789abcdef.json`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error {
			grant, err := home.Grant()
			if err != nil {
				return err
			}
			if grant == nil {
				return a.printNone("No grant is installed; the community budgets apply.")
			}
			return a.printGrant(grant, "")
		}),
	}
	cmd.AddCommand(a.tierIssueCommand(), &cobra.Command{
		Use:   "install FILE",
		Short: "Present this grant to carriers from now on",
		Args:  agentcmd.Args(1, 1),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) error {
			grant, err := tier.Load(args[0])
			if err != nil {
				return err
			}
			if err := home.InstallGrant(grant); err != nil {
				return err
			}
			return a.printGrant(grant, "")
		}),
	}, &cobra.Command{
		Use:   "remove",
		Short: "Stop presenting a grant",
		Args:  agentcmd.Args(0, 0),
		RunE:  a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error { return home.InstallGrant(nil) }),
	})
	return cmd
}

func (a *app) tierIssueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "issue PEER TIER",
		Short: "Sign a grant, and write it to a file for its holder",
		Long: `Sign a grant, and write it to a file for its holder. It cannot be revoked.

TIER is community, supporter, org, enterprise or foundation.`,
		Example: `  pillar tier issue "$UUAID" org --expires 2030-01-01T00:00:00Z
  pillar tier issue bob supporter --expires 30d --priority --out bob.json`,
		Args: agentcmd.Args(2, 2),
	}
	var draft tier.Draft
	flags := cmd.Flags()
	expires := flags.String("expires", "90d", "the last valid moment: a date, an RFC 3339 `time`, or a duration from now")
	out := flags.String("out", "", "new `file` for the grant (default tier-grant-FINGERPRINT.json)")
	flags.BoolVar(&draft.Priority, "priority", false, "admit the holder to the reserves of a loaded carrier")
	flags.IntVar(&draft.Budget.EnvelopesPerMin, "rate", 0, "envelopes a minute, in place of the tier's")
	flags.IntVar(&draft.Budget.MaxBodyBytes, "max-body", 0, "largest envelope in `bytes`, in place of the tier's")
	cmd.RunE = a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) (err error) {
		if draft.Holder, err = agentcmd.UUAID(home, args[0]); err != nil {
			return err
		}
		if draft.Tier, err = tier.ParseTier(args[1]); err != nil {
			return err
		}
		if draft.Expires, err = parseExpiry(*expires); err != nil {
			return err
		}
		issuer, err := a.home.Identity()
		if err != nil {
			return err
		}
		grant, err := tier.Issue(issuer, draft)
		if err != nil {
			return err
		}
		file := cmp.Or(*out, "tier-grant-"+grant.Fingerprint()+".json")
		if err := createDocument(file, grant.Bytes()); err != nil {
			return err
		}
		return a.printGrant(grant, file)
	})
	return cmd
}

func parseExpiry(text string) (time.Time, error) {
	expires, err := cli.ParseTime(text)
	if err != nil {
		return expires, fmt.Errorf("--expires: %w", err)
	}
	if !expires.After(time.Now()) {
		return expires, fmt.Errorf("--expires: %s has passed; give a time in the future", formatTime(expires))
	}
	return expires, nil
}

func (a *app) printGrant(grant *tier.Grant, file string) error {
	g := struct {
		File            string             `json:"file,omitzero"`
		Holder          keychain.UUAID     `json:"holder"`
		Tier            tier.Tier          `json:"tier"`
		EnvelopesPerMin int                `json:"envelopesPerMin"`
		MaxBodyBytes    int                `json:"maxBodyBytes"`
		Priority        bool               `json:"priority"`
		Expires         time.Time          `json:"expires"`
		Expired         bool               `json:"expired"`
		Issuer          keychain.PublicKey `json:"issuer"`
	}{
		file, grant.Holder(), grant.Tier(), grant.Budget().EnvelopesPerMin, grant.Budget().MaxBodyBytes,
		grant.Priority(), grant.Expires().UTC(), grant.Expired(time.Now()), grant.Issuer(),
	}
	budget := fmt.Sprintf("%d envelopes a minute, of up to %d bytes", g.EnvelopesPerMin, g.MaxBodyBytes)
	if g.Priority {
		budget += ", with priority"
	}
	return a.print(g, withFile(file, row("holder", g.Holder), row("tier", g.Tier), row("budget", budget),
		row("expires", formatExpiry(g.Expires)), row("issuer", g.Issuer))...)
}
