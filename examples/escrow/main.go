// Escrow runs a whole trade in one process: alice sells bob a secret through eve,
// who never sees it. It takes no arguments and leaves nothing behind.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/mailbox"
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// trader is an agent with an account and a folder.
type trader struct {
	*mailbox.Agent
	rail escrow.Rail
	dir  string
}

func run(out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "pillar-escrow-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	store, err := sqlitestore.Open(sqlitestore.Memory)
	if err != nil {
		return err
	}
	defer store.Close()
	relay, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	if err != nil {
		return err
	}
	server := httptest.NewServer(relay)
	defer server.Close()
	defer relay.Close()

	// The rail is a file of private credits, in which each transfer costs 10 Gons.
	ledger, err := zilligon.OpenLedger(filepath.Join(dir, "credits.db"), zilligon.Tip{Flat: escrow.NewAmount(10)})
	if err != nil {
		return err
	}
	defer ledger.Close()
	if err := ledger.Mint(ctx, "bob", escrow.NewAmount(5000)); err != nil {
		return err
	}

	names := []string{"alice", "bob", "eve"}
	traders := map[string]trader{}
	for _, name := range names {
		t := trader{dir: filepath.Join(dir, name)}
		if t.rail, err = ledger.Rail(ctx, name); err != nil {
			return err
		}
		if t.Agent, err = mailbox.OpenHome(t.dir, mailbox.HomeConfig{Carriers: []string{server.URL}}); err != nil {
			return err
		}
		defer t.Close()
		go t.Run(ctx) //nolint:errcheck // If it fails, the trade times out and says so.
		traders[name] = t
	}
	if err := trade(ctx, out, traders["alice"], traders["bob"], traders["eve"]); err != nil {
		return err
	}

	for _, name := range names {
		balance, err := ledger.Balance(ctx, name)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s has %s Gons\n", name, balance)
	}
	return nil
}

func trade(ctx context.Context, out io.Writer, alice, bob, eve trader) error {
	service, err := escrow.OpenService(ctx, escrow.ServiceConfig{Agent: eve.Agent, Rail: eve.rail, Journal: filepath.Join(eve.dir, "journal.jsonl")})
	if err != nil {
		return err
	}
	defer service.Close()
	go service.Run(ctx) //nolint:errcheck // As above.

	seller, err := escrow.OpenSeller(escrow.SellerConfig{
		Agent: alice.Agent, Dir: filepath.Join(alice.dir, "sales"), Escrow: eve.Peer(), Network: alice.rail.Network(), Handle: alice.rail.Handle(),
	})
	if err != nil {
		return err
	}
	defer seller.Close()
	buyer, err := escrow.OpenBuyer(escrow.BuyerConfig{Agent: bob.Agent, Dir: filepath.Join(bob.dir, "purchases"), Escrow: eve.Peer(), Rail: bob.rail})
	if err != nil {
		return err
	}
	defer buyer.Close()

	fmt.Fprintln(out, "alice offers bob a secret for 1000 Gons, and half of the fee")
	var selling errgroup.Group
	selling.Go(func() error {
		_, err := seller.Sell(ctx, escrow.Listing{
			Buyer: bob.Peer(), BuyerHandle: bob.rail.Handle(), Content: []byte("The treasure is under the third oak."),
			Price: escrow.NewAmount(1000), FeeAllocation: escrow.FeeSplit,
		})
		return err
	})
	purchase, err := buyer.Buy(ctx, escrow.Want{Seller: alice.Peer().UUAID, MaxPrice: escrow.NewAmount(1005)})
	if err := errors.Join(err, selling.Wait()); err != nil {
		return err
	}
	fmt.Fprintf(out, "bob opens the box: %s\n", purchase.Content)

	// Anyone can check the receipt, with no network and no keys of their own.
	receipt, err := escrow.OpenReceipt(purchase.Receipt.Bytes())
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "the receipt verifies: bob paid %s, and alice got %s\n", receipt.Payment.Amount, receipt.Payout.Amount)
	return buyer.Done(purchase)
}
