package p2p

import (
	"context"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/ipfs/go-datastore"
	dssync "github.com/ipfs/go-datastore/sync"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"

	"github.com/pillar-go/pillar/keychain"
)

const (
	recordPrefix = "/pillar/"
	// maxRecords is how many profiles a node keeps for others.
	maxRecords = 16384
	// maxRecordBytes leaves room for the key and the time around a profile.
	maxRecordBytes = maxProfileBytes + 512
)

// startDHT speaks /pillar/kad/1.0.0, which keeps it apart from every other DHT.
func startDHT(h host.Host, listens bool) (*dht.IpfsDHT, error) {
	mode := dht.ModeClient
	if listens {
		mode = dht.ModeServer
	}
	return dht.New(h, dht.ProtocolPrefix("/pillar"), dht.Mode(mode), dht.DisableProviders(), dht.Validator(profileValidator{}),
		dht.MaxRecordAge(profileLifetime), dht.ValueDatastore(newRecordStore(maxRecords)))
}

func recordKey(id keychain.UUAID) string { return recordPrefix + id.String() }

// profileValidator judges each record that the DHT stores or is given as an answer.
type profileValidator struct{}

func openRecord(key string, value []byte) (Profile, error) {
	wanted, ok := strings.CutPrefix(key, recordPrefix)
	if !ok {
		return Profile{}, errBadProfile.WithDetail("other-uuaid")
	}
	return openProfile(value, keychain.UUAID(wanted), time.Now())
}

func (profileValidator) Validate(key string, value []byte) error {
	_, err := openRecord(key, value)
	return err
}

// Select chooses the newest profile.
func (profileValidator) Select(key string, values [][]byte) (int, error) {
	best, newest := -1, time.Time{}
	for i, value := range values {
		if p, err := openRecord(key, value); err == nil && (best < 0 || p.IssuedAt.After(newest)) {
			best, newest = i, p.IssuedAt
		}
	}
	if best < 0 {
		return 0, errBadProfile
	}
	return best, nil
}

// recordStore bounds the DHT's memory, which anyone can fill, since keys are free.
// The record that was renewed longest ago makes room.
type recordStore struct {
	*datastore.MapDatastore
	order *simplelru.LRU[datastore.Key, struct{}]
}

func newRecordStore(size int) datastore.Batching {
	records := datastore.NewMapDatastore()
	evict := func(key datastore.Key, _ struct{}) { _ = records.Delete(context.Background(), key) } // A map cannot fail.
	order, _ := simplelru.NewLRU(size, evict)                                                      // Only a size below 1 fails.
	return dssync.MutexWrap(recordStore{records, order})
}

func (s recordStore) Put(ctx context.Context, key datastore.Key, record []byte) error {
	if len(record) > maxRecordBytes { // The DHT keeps fields that it does not know.
		return errBadProfile.WithDetail("too-large")
	}
	s.order.Add(key, struct{}{})
	return s.MapDatastore.Put(ctx, key, record)
}

func (s recordStore) Delete(_ context.Context, key datastore.Key) error {
	s.order.Remove(key)
	return nil
}
