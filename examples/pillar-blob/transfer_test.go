package main

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/mailbox"
)

func TestFilesGoFromOneCommandToAnother(t *testing.T) {
	w := newWorld(t)
	for _, size := range []int{32 << 10, 1 << 20, 50<<20 - 16} {
		if size > 1<<20 && testing.Short() {
			continue
		}
		content, name := noise(size), fmt.Sprint("got-", size)
		id := w.send(string(content))
		line := w.run("bob", "get", "--out", name)
		assert.True(t, bytes.Equal(content, w.read(name)), "%d bytes", size)
		assert.Equal(t, fmt.Sprintf("%s: %d bytes from %s (self-certified)\n", name, size, w.alice.Peer().UUAID), line)

		_, err := w.alice.Fetch(t.Context())
		require.NoError(t, err)
		progress, err := w.alice.Progress(t.Context(), id)
		require.NoError(t, err)
		assert.NotNil(t, progress.Ack, "get has sent the ack before it ended")
	}
	w.fails("no-file: ", "bob", "get")
}

func TestPipes(t *testing.T) {
	w := newWorld(t)
	carol := w.home("carol").Peer()
	get := w.command("carol", "get", "--wait", "5m", "--out", "-")
	get.Env = append(get.Env, "PILLAR_BLOB_BROKER="+w.broker.URL)
	var got bytes.Buffer
	get.Stdout = &got
	require.NoError(t, get.Start())
	defer func() { _ = get.Process.Kill() }()

	send := w.command("alice", "send", carol.UUAID.String(), "-", "--to-pubkey", carol.PublicKey.String(), "--json")
	send.Stdin = strings.NewReader("piped\x00\n")
	stdout, stderr, err := output(send)
	require.NoError(t, err, stderr)
	assert.Contains(t, stdout, `"state":"sent"`)
	assert.Empty(t, stderr, "only a terminal gets a bar")
	require.NoError(t, get.Wait())
	assert.Equal(t, "piped\x00\n", got.String())
}

func TestGetNeverOverwritesUnasked(t *testing.T) {
	w := newWorld(t)
	w.send("new")
	w.write("kept", []byte("old"))
	require.NoError(t, os.Symlink("kept", w.path("link")))
	w.fails("file-exists: ", "bob", "get", "--out", "kept")
	w.fails("pillar-blob: link is not a regular file", "bob", "get", "--out", "link", "--force")
	w.fails("pillar-blob: write missing/file: ", "bob", "get", "--out", "missing/file")
	assert.Equal(t, "old", string(w.read("kept")))

	w.run("bob", "get", "--out", "kept", "--force")
	assert.Equal(t, "new", string(w.read("kept")))
	temporary, err := filepath.Glob(w.path(".*"))
	require.NoError(t, err)
	assert.Empty(t, temporary)
}

// deliver gives bob a reference that alice has made by hand.
func (w *world) deliver(ref *blob.Ref, err error) {
	w.Helper()
	require.NoError(w, err)
	env, err := ref.Seal(w.alice.Identity(), w.bob.Peer())
	require.NoError(w, err)
	require.NoError(w, w.bob.Receive(w.Context(), env.Bytes()))
}

// neverUploaded returns a reference to nothing.
func (w *world) neverUploaded(draft blob.Draft, broker string) (*blob.Ref, error) {
	draft.To = w.bob.Peer().UUAID
	ref, _, err := blob.Encrypt(nil, w.alice.Identity(), draft, blob.Location{Broker: broker, Object: strings.Repeat("0", 64)}, []byte("data"))
	return ref, err
}

func TestGetTakesNoPathFromTheSender(t *testing.T) {
	w := newWorld(t)
	draft := blob.Draft{To: w.bob.Peer().UUAID, EnvelopeID: "../alice/keychain.json"}
	w.deliver(w.client().Upload(t.Context(), draft, strings.NewReader("data"), blob.UploadOptions{}))

	var saved savedFile
	require.NoError(t, json.Unmarshal([]byte(w.run("bob", "get", "--json")), &saved))
	assert.Equal(t, savedFile{ID: draft.EnvelopeID, Seq: 2, From: w.alice.Peer().UUAID, SenderProof: "self-certified", Path: "blob-2", Size: 4}, saved)
	assert.Equal(t, "data", string(w.read("blob-2")))
}

func TestGetFindsAFileByIDNumberOrSender(t *testing.T) {
	w := newWorld(t)
	w.send("first")
	second := w.send("second")
	assert.Equal(t, "second", w.run("bob", "get", second, "--out", "-"))
	w.fails("no-file: ", "bob", "get", "--from", w.bob.Peer().UUAID.String())
	w.fails("no-file: ", "bob", "get", "env-unknown")
	assert.Equal(t, "first", w.run("bob", "get", "--from", "alice", "--out", "-"))

	w.broker.Kill()
	assert.Equal(t, "first", w.run("bob", "get", "1", "--out", "-"), "the number of its reference will do")
}

func TestABadBlobGetsItsCodeAndWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.deliver(w.neverUploaded(blob.Draft{TTL: time.Nanosecond}, w.broker.URL))
	w.fails("blob-expired: ", "bob", "get", "--out", "got")
	w.deliver(w.neverUploaded(blob.Draft{}, w.broker.URL))
	w.fails("blob-not-found: ", "bob", "get", "--out", "got")

	id := w.send("data")
	require.NoError(t, os.WriteFile(w.objects()[0], noise(20), 0o600))
	w.fails("blob-integrity-failed: ", "bob", "get", id, "--out", "got")
	w.fails("no-file: ", "bob", "get", "--out", "got")

	// The carrier stands in for a broker that bob has not configured.
	w.deliver(w.neverUploaded(blob.Draft{EnvelopeID: "again", Mail: blob.Mail{Resends: id}}, w.carrier))
	w.fails("address-not-public: ", "bob", "get", id, "--out", "got")
	assert.NoFileExists(t, w.path("got"))

	w.send("good")
	assert.Equal(t, "good", w.run("bob", "get", "--out", "-"), "no bad one is in the way")
}

func TestGetFetchesNothingThatConsentHasGated(t *testing.T) {
	w := newWorld(t, "--self-certified-redeems", "1")
	require.NoError(t, w.bob.Mailbox().Block(t.Context(), w.alice.Peer().UUAID))
	id := w.send("data")
	w.fails("blocked: ", "bob", "get", id)
	require.NoError(t, w.bob.Release(t.Context(), 1))
	assert.Equal(t, "data", w.run("bob", "get", id, "--out", "-"), "its one redeem was still there")
}

func TestWhatCannotBeSentGetsItsCode(t *testing.T) {
	w := newWorld(t, "--object-bytes", "1KiB")
	w.write("file", nil)
	w.fails("blob-empty: ", "alice", "send", "bob", "file")
	require.NoError(t, os.Truncate(w.path("file"), blob.MaxSize+1))
	w.fails("blob-too-large: ", "alice", "send", "bob", "file")
	w.fails("pillar-blob: bob is a folder", "alice", "send", "bob", "bob")

	w.write("file", noise(1024))
	w.fails("object_too_large: ", "alice", "send", "bob", "file")
	w.write("file", noise(1))
	w.fails("self_certified_ttl_exceeded: ", "alice", "send", "bob", "file", "--ttl", "4d")
	w.fails("unknown-peer: ", "alice", "send", "carol", "file")
	w.fails("no-identity: ", "nobody", "send", "bob", "file")
	carol := w.home("carol").Peer()
	w.fails("blob-no-broker: ", "carol", "send", carol.UUAID.String(), "file", "--to-pubkey", carol.PublicKey.String())
	assert.Empty(t, w.objects())
}

func TestASendDuringAnOutageStaysQueued(t *testing.T) {
	w := newWorld(t)
	w.broker.Kill()
	w.write("file", noise(1))
	stdout, stderr, err := output(w.command("alice", "send", "bob", "file"))
	require.Error(t, err)
	assert.Regexp(t, "^queued: .*blob-broker-unreachable", stderr)
	m, err := w.alice.Message(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, m.ID+"\n", stdout)
	assert.Equal(t, mailbox.KindFile, m.Kind)
}

func TestSendWaitsUntilTheRecipientHasTheFile(t *testing.T) {
	w := newWorld(t)
	w.write("file", []byte("data"))
	w.fails("not-received: ", "alice", "send", "bob", "file", "--key", "report", "--wait", "1ms")

	send := w.command("alice", "send", "bob", "file", "--key", "report", "--wait", "5m", "--json")
	var printed bytes.Buffer
	send.Stdout = &printed
	require.NoError(t, send.Start())
	defer func() { _ = send.Process.Kill() }()
	assert.Equal(t, "data", w.run("bob", "get", "--out", "-"))
	require.NoError(t, send.Wait())
	assert.Contains(t, printed.String(), `"state":"received"`)
	assert.Len(t, w.objects(), 1)
}

func TestTheBarFollowsOneTransferAndIsCleared(t *testing.T) {
	var screen strings.Builder
	bar := newProgressBar(&screen, true)
	bar.show("first", 1<<20, 4<<20)
	bar.show("second", 3<<20, 4<<20)
	bar.clear()
	assert.Contains(t, screen.String(), "25%")
	assert.NotContains(t, screen.String(), "75%")
	assert.Regexp(t, `\r *\r$`, screen.String())
}

func TestAnUnsetShellVariableTakesNoOnesFile(t *testing.T) {
	w := newWorld(t)
	w.send("data")
	w.fails("pillar-blob: --from is empty", "bob", "get", "--from", "", "--out", "-")
	w.fails("pillar-blob: MAIL is empty", "bob", "get", "", "--out", "-")
	w.fails("pillar-blob: --key is empty", "alice", "send", "bob", "file", "--key", "")
	w.fails("pillar-blob: --ttl has to be", "alice", "send", "bob", "file", "--ttl", "0s")
	assert.Equal(t, "data", w.run("bob", "get", "--out", "-"))
}

func TestAFullDiskIsNamed(t *testing.T) {
	w := newWorld(t)
	w.write("sent", noise(1<<20))
	send := w.command("alice", "send", "bob", "sent")
	send.Path, send.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 512; exec "$0" "$@"`}, send.Args...)
	_, stderr, err := output(send)
	require.Error(t, err)
	assert.Regexp(t, `\Adisk-full: `, stderr)
}

func TestASignalEndsASendThatWaitsForStdin(t *testing.T) {
	w := newWorld(t)
	send := w.command("alice", "send", "bob", "-")
	stdin, err := send.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, send.Start())
	defer time.AfterFunc(time.Minute, func() { _ = send.Process.Kill() }).Stop()
	_, err = stdin.Write(noise(1 << 20)) // More than a pipe holds, so the command is reading.
	require.NoError(t, err)

	require.NoError(t, send.Process.Signal(os.Interrupt))
	require.EqualError(t, send.Wait(), "exit status 1")
	assert.Empty(t, w.objects())
}
