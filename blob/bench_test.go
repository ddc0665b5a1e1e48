package blob_test

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/internal/testkit"
)

// The target of each is 220 units. Like a client, neither allocates its result.

func BenchmarkEncryptAndHash10MiB(b *testing.B) {
	alice, data := testkit.Identity(b, "alice"), slices.Grow(noise(10<<20), 16)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, _, err := blob.Encrypt(data, alice, blob.Draft{To: alice.UUAID()}, somewhere, data)
		require.NoError(b, err)
	}
	testkit.ReportUnits(b)
}

func BenchmarkCheckAndDecrypt10MiB(b *testing.B) {
	ref, stored := encrypt(b, noise(10<<20))
	buffer := noise(len(stored))
	b.SetBytes(ref.Size())
	for b.Loop() {
		opened, err := blob.OpenRef(ref.Bytes(), ref.Address(), ref.Expiry())
		require.NoError(b, err)
		_, err = opened.Decrypt(buffer, stored)
		require.NoError(b, err)
	}
	testkit.ReportUnits(b)
}

// BenchmarkBroker times whole transfers over loopback, the broker's fsyncs included.
func BenchmarkBroker(b *testing.B) {
	for _, size := range []int{32 << 10, 1 << 20, blob.MaxSize} {
		host := httptest.NewServer(newBroker(b, broker.ServerConfig{Limits: broker.FleetLimits()}))
		defer host.Close()
		alice, data := testkit.Identity(b, "alice"), noise(size)
		client := newClient(b, blob.ClientConfig{Identity: alice, Brokers: []string{host.URL}})
		upload := func(b *testing.B) *blob.Ref {
			ref, err := client.Upload(b.Context(), blob.Draft{To: alice.UUAID()}, bytes.NewReader(data), blob.UploadOptions{Size: int64(size)})
			require.NoError(b, err)
			return ref
		}

		b.Run(fmt.Sprint("upload/", size), func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				upload(b)
			}
			testkit.ReportUnits(b)
		})
		b.Run(fmt.Sprint("download/", size), func(b *testing.B) {
			ref := upload(b)
			b.SetBytes(int64(size))
			for b.Loop() {
				_, err := client.Download(b.Context(), ref, blob.DownloadOptions{})
				require.NoError(b, err)
			}
			testkit.ReportUnits(b)
		})
	}
}
