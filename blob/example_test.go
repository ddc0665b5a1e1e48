package blob_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	dir := must(os.MkdirTemp("", "broker"))
	defer os.RemoveAll(dir)
	server := must(broker.NewServer(broker.ServerConfig{Path: filepath.Join(dir, "broker.db")}))
	defer server.Close()
	host := httptest.NewServer(server)
	defer host.Close()
	ctx, alice, bob := context.Background(), must(keychain.Generate()), must(keychain.Generate())

	// Alice uploads, and seals the reference in an envelope for a carrier.
	sender := must(blob.NewClient(blob.ClientConfig{Identity: alice, Brokers: []string{host.URL}}))
	defer sender.Close()
	ref := must(sender.Upload(ctx, blob.Draft{To: bob.UUAID()}, strings.NewReader("a long report"), blob.UploadOptions{}))
	env := must(ref.Seal(alice, bob.Peer()))

	// Bob checks the reference and downloads.
	recipient := must(blob.NewClient(blob.ClientConfig{Identity: bob, Brokers: []string{host.URL}}))
	defer recipient.Close()
	ref = must(blob.Open(bob, env, time.Now()))
	fmt.Printf("%s\n", must(recipient.Download(ctx, ref, blob.DownloadOptions{})))
	// Output: a long report
}

func ExampleEncrypt() {
	alice, bob := must(keychain.Generate()), must(keychain.Generate())
	at := blob.Location{Broker: "https://blobs.example", Object: strings.Repeat("0", 64)}
	ref, stored, err := blob.Encrypt(nil, alice, blob.Draft{To: bob.UUAID()}, at, []byte("a long report"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", must(ref.Decrypt(nil, stored)))

	stored[0]++
	_, err = ref.Decrypt(nil, stored)
	fmt.Println(refusal.Code(err))
	// Output:
	// a long report
	// blob-integrity-failed
}
