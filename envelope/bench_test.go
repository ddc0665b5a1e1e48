package envelope_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/edkey"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// variety is how many envelopes a benchmark cycles through, since the time of a
// verification depends on the signature's bits.
const variety = 16

func payloadOf(size int) []byte {
	return []byte(`{"text":"` + strings.Repeat("Some words. ", size)[:size-len(`{"text":""}`)] + `"}`)
}

func bySize(b *testing.B, run func(b *testing.B, draft envelope.Draft)) {
	to := testkit.Identity(b, "bob").Peer()
	b.Run("256B", func(b *testing.B) { run(b, envelope.Draft{To: to, Payload: payloadOf(256)}) })
	b.Run("200KiB", func(b *testing.B) { run(b, envelope.Draft{To: to, Payload: payloadOf(200 << 10)}) })
}

func measure(b *testing.B, step func(i int) error) {
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := step(i); err != nil {
			b.Fatal(err)
		}
	}
	testkit.ReportUnits(b)
}

func measureOpen(b *testing.B, count int, sender func(i int) *keychain.Identity, draft envelope.Draft) {
	sealed, now := make([][]byte, count), time.Now()
	for i := range sealed {
		sealed[i] = mustSeal(b, sender(i), draft).Bytes()
	}
	measure(b, func(i int) error {
		_, err := envelope.Open(sealed[i%count], now)
		return err
	})
}

func BenchmarkSeal(b *testing.B) {
	alice := testkit.Identity(b, "alice")
	bySize(b, func(b *testing.B, draft envelope.Draft) {
		measure(b, func(int) error {
			_, err := envelope.Seal(alice, draft)
			return err
		})
	})
}

func BenchmarkOpen(b *testing.B) {
	alice, device := testkit.Identity(b, "alice"), testkit.Identity(b, "device")
	bySize(b, func(b *testing.B, draft envelope.Draft) {
		measureOpen(b, variety, func(int) *keychain.Identity { return alice }, draft)
	})
	draft := envelope.Draft{To: testkit.Identity(b, "bob").Peer(), Payload: payloadOf(256)}
	b.Run("unseen", func(b *testing.B) {
		// The cache of keys drops the least recently used, so a cycle that is
		// longer than it misses every time.
		measureOpen(b, edkey.CacheSize+1, func(int) *keychain.Identity {
			stranger, err := keychain.Generate()
			require.NoError(b, err)
			return stranger
		}, draft)
	})
	b.Run("delegated", func(b *testing.B) {
		draft.Delegation = delegate(b, alice, device)
		measureOpen(b, variety, func(int) *keychain.Identity { return device }, draft)
	})
}

func BenchmarkDecrypt(b *testing.B) {
	alice, bob := testkit.Identity(b, "alice"), testkit.Identity(b, "bob")
	bySize(b, func(b *testing.B, draft envelope.Draft) {
		env, err := envelope.Open(mustSeal(b, alice, draft).Bytes(), time.Now())
		require.NoError(b, err)
		measure(b, func(int) error {
			_, err := env.Decrypt(bob)
			return err
		})
	})
}

// awkwardValues are JSON values of about size bytes that are costly to judge.
func awkwardValues(size int) map[string]string {
	fill := func(opening, closing string, item func(i int) string) string {
		var text strings.Builder
		for i := 0; text.Len() < size; i++ {
			text.WriteString("," + item(i))
		}
		return opening + text.String()[1:] + closing
	}
	keys := func(prefix string) string {
		return fill("{", "}", func(i int) string { // Scrambled, so that sorting has work to do.
			return `"` + prefix + strconv.FormatInt(int64(i)*7919%1000003, 36) + `":0`
		})
	}
	repeat := func(item string) string { return fill("[", "]", func(int) string { return item }) }
	return map[string]string{
		"keys":         keys(""),
		"keysEscaped":  keys(`\n`),
		"keysNonASCII": keys("é"),
		"numbers":      repeat("7"),
		"exponents":    repeat("1e300"),
		"ties":         repeat("9007199254740993"),
		"underflows":   repeat("2e-324"),
		"objects":      repeat("{}"),
		"nests":        repeat(strings.Repeat("[", 60) + strings.Repeat("]", 60)),
		"deepUnsorted": strings.Repeat(`{"é":`, 60) + repeat("7") + strings.Repeat(`,"a":0}`, 60),
		"escapes":      fill("{", "}", func(i int) string { return `"` + strconv.FormatInt(int64(i), 36) + `":"\n"` }),
		"brackets":     strings.Repeat("[", 2*size),
	}
}

// BenchmarkAwkward judges each value alone, and as a member of an envelope that is
// validly signed. Equal MB/s at both sizes is linear growth.
func BenchmarkAwkward(b *testing.B) {
	for _, size := range []int{512 << 10, 2 << 20} {
		values := awkwardValues(size)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			judge := func(form string, body []byte, accept bool) {
				b.Run(fmt.Sprintf("%s/%s/%dKiB", name, form, size>>10), func(b *testing.B) {
					b.SetBytes(int64(len(body)))
					for b.Loop() {
						env, err := envelope.Open(body, time.Now())
						require.Equal(b, accept, err == nil, refusal.Code(err))
						if accept { // As a carrier does.
							env.SHA()
							env.Unpadded()
						}
					}
				})
			}
			judge("bare", []byte(values[name]), false)
			if name != "brackets" {
				judge("signed", resigned(b, `{`, `{"extra":`+values[name]+`,`), name != "underflows")
			}
		}
	}
}
