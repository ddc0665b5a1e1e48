package broker_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

func brokenOff() io.Reader {
	return io.MultiReader(bytes.NewReader(content[:5]), iotest.ErrReader(io.ErrUnexpectedEOF))
}

func TestAFailedUploadLeavesNothingAndCanBeRepeated(t *testing.T) {
	withRig(t, broker.ServerConfig{}, func(r *rig) {
		reserved := r.reserve()
		for _, body := range []io.Reader{brokenOff(), strings.NewReader("9876543210")} {
			assert.NotEmpty(r, r.putFrom(reserved, body, len(content)).code())
			assert.Empty(r, r.files())
			assert.Zero(r, r.server.Stats().StoredBytes)
			assert.Equal(r, "blob_unavailable", r.bob.act(protocol.Redeem, reserved.Object).code())
		}
		r.ok(r.put(reserved, content))
		assert.Equal(r, "upload_failed", r.putFrom(reserved, brokenOff(), len(content)).code())
		r.ok(r.alice.act(protocol.Finalize, reserved.Object))
		assert.Equal(r, content, r.get(r.ok(r.bob.act(protocol.Redeem, reserved.Object)).Download.URL).Body.Bytes())
	})
}

func TestAnUploadThatIsOvertakenIsNotKept(t *testing.T) {
	for _, overtake := range []func(*rig, string){
		func(r *rig, object string) {
			assert.Equal(r, "upload_not_found", r.alice.act(protocol.Finalize, object).code())
		},
		func(*rig, string) { pass(2 * time.Hour) },
	} {
		withRig(t, broker.ServerConfig{}, func(r *rig) {
			reserved := r.reserve()
			body, feed := io.Pipe()
			go func() { assert.Equal(r, "upload_not_accepted", r.putFrom(reserved, body, len(content)).code()) }()
			_, err := feed.Write(content)
			require.NoError(r, err)
			overtake(r, reserved.Object)
			require.NoError(r, feed.Close())
			synctest.Wait()
			assert.Empty(r, r.files())
			assert.Zero(r, r.server.Stats().StoredBytes)
		})
	}
}

func TestTheSweeperRemovesTheFileAndADayLaterTheRow(t *testing.T) {
	withRig(t, broker.ServerConfig{}, func(r *rig) {
		object := r.store()
		r.restartAfter(day)
		ticket := r.ok(r.bob.act(protocol.Redeem, object)).Download
		assert.Equal(r, content, r.ok(r.get(ticket.URL)).Body.Bytes())

		pass(time.Minute)
		assert.Empty(r, r.files())
		assert.Equal(r, broker.Stats{Redeemed: 1, Expired: 1, DownloadedBytes: 10}, r.server.Stats())
		assert.Equal(r, "blob_expired", r.bob.act(protocol.Redeem, object).code())
		r.restartAfter(day)
		assert.Equal(r, "blob_not_found", r.bob.act(protocol.Redeem, object).code())
	})
}

func TestAStartRemovesOnlyTheFilesThatNoRowClaims(t *testing.T) {
	withRig(t, broker.ServerConfig{}, func(r *rig) {
		kept := r.store()
		for _, name := range []string{r.reserve().Object, unknownObject, "notes.txt"} {
			require.NoError(r, os.WriteFile(r.file(name), content, 0o600))
		}
		r.restart()
		assert.ElementsMatch(r, []string{kept, "notes.txt"}, r.files())

		_, err := broker.NewServer(r.config)
		require.Error(r, err, "a second server would take the first one's uploads for orphans")
	})
}

// Whatever happens, the files on disk are the room that is accounted for.
func TestFilesAndAccountsAgree(t *testing.T) {
	steps := rapid.SliceOfN(rapid.IntRange(0, 7), 40, 40)
	for seed := range 8 {
		if seed > 1 && testing.Short() {
			break
		}
		withRig(t, limited(broker.Limits{StoreBytes: 60, DailyObjects: broker.Unlimited, NetworkObjects: broker.Unlimited}), func(r *rig) {
			latest := r.reserve()
			for _, step := range steps.Example(seed) {
				switch step {
				case 0:
					if next := reservingFor(90 * time.Minute)(r); next.code() == "" {
						latest = next
					}
				case 1, 2:
					r.put(latest, content)
				case 3:
					r.putFrom(latest, brokenOff(), len(content))
				case 4:
					r.alice.act(protocol.Finalize, latest.Object)
				case 5:
					if redeemed := r.bob.act(protocol.Redeem, latest.Object); redeemed.code() == "" {
						require.Equal(r, content, r.get(redeemed.Download.URL).Body.Bytes())
					}
				case 6:
					pass(25 * time.Minute)
				case 7:
					r.restart()
					synctest.Wait()
				}
				stats := r.server.Stats()
				require.EqualValues(r, len(r.files())*len(content), stats.StoredBytes)
				require.LessOrEqual(r, stats.StoredBytes, int64(30))
				require.Zero(r, stats.Refusals["internal_error"])
			}
		})
	}
}

func TestHealthReportsABrokenStore(t *testing.T) {
	r := newRig(t, broker.ServerConfig{})
	assert.JSONEq(t, `{"ok": true}`, r.ok(r.get("/healthz")).Body.String())
	assert.Empty(t, r.files())

	require.NoError(t, os.Remove(r.file("")))
	broken := r.get("/healthz")
	assert.Equal(t, 503, broken.status())
	assert.NotContains(t, broken.Body.String(), r.config.Path)

	require.NoError(t, os.Mkdir(r.file(""), 0o700))
	r.ok(r.get("/healthz"))
	require.NoError(t, r.server.Close())
	assert.Equal(t, 503, r.get("/healthz").status())
}

// The fixture was written at the fake clock's start. Alice has one blob, redeemed
// once, and one reservation.
func TestTheFirstStoredFormatOpens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	config := limited(broker.Limits{NetworkObjects: 2, SelfCertifiedRedeems: 2})
	config.Path = filepath.Join(dir, "broker.sqlite")
	withRig(t, config, func(r *rig) {
		require.Len(r, r.files(), 1)
		object := r.files()[0]
		assert.EqualValues(r, len(content), r.server.Stats().SelfCertifiedBytes)

		redeemed := r.ok(r.bob.act(protocol.Redeem, object))
		assert.Equal(r, protocol.Object{ID: object, Sender: r.alice.agent, Terms: r.terms(content, day)}, redeemed.Blob)
		assert.Equal(r, content, r.get(redeemed.Download.URL).Body.Bytes())
		assert.Equal(r, "redeem_limit_reached", r.bob.act(protocol.Redeem, object).code())
		assert.Equal(r, "self_certified_ip_quota_exceeded", reservingFor(day)(r).code())
	})
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "broker.db")
	db, err := sqlitedb.Open(path, sqlitedb.Schema{Name: "broker", Migrations: []string{`CREATE TABLE a (b)`, `CREATE TABLE c (d)`}})
	require.NoError(t, err)
	require.NoError(t, db.Close())
	_, err = broker.NewServer(broker.ServerConfig{Path: path})
	require.ErrorContains(t, err, "version 2")
}
