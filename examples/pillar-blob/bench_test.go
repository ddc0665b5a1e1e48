package main

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/blob"
)

const peakVariable = "PRINT_STATUS"

// mainOrPeak can end with the process's own status, which holds its peak. What its
// parent is told includes the parent's.
func mainOrPeak() {
	if os.Getenv(peakVariable) == "" {
		main()
	}
	if newRoot().Execute() != nil {
		os.Exit(1)
	}
	status, _ := os.ReadFile("/proc/self/status") // Without it, peakMiB skips.
	os.Stderr.Write(status)
	os.Exit(0)
}

func peakMiB(b *testing.B, status string) float64 {
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(status)
	if match == nil {
		b.Skip("the peak is read from Linux's /proc")
	}
	kiB, err := strconv.Atoi(match[1])
	require.NoError(b, err)
	return float64(kiB) / 1024
}

// BenchmarkTransfer50MiB times a send and a get, each a process, and fails if either
// reaches 120 MiB of resident memory.
func BenchmarkTransfer50MiB(b *testing.B) {
	w := newWorld(b, "--limits", "fleet")
	w.write("file", noise(blob.MaxSize))
	peak := func(home string, args ...string) float64 {
		cmd := w.command(home, args...)
		cmd.Env = append(cmd.Env, peakVariable+"=1")
		_, stderr, err := output(cmd)
		require.NoError(b, err, stderr)
		return peakMiB(b, stderr)
	}
	var sender, receiver float64
	for b.Loop() {
		sender = max(sender, peak("alice", "send", "bob", "file"))
		receiver = max(receiver, peak("bob", "get", "--out", "got", "--force"))
	}
	b.ReportMetric(sender, "sender-MiB")
	b.ReportMetric(receiver, "receiver-MiB")
	require.Less(b, max(sender, receiver), 120.0)
}

// BenchmarkTwentyUploadsAtOnce fails if the broker reaches 64 MiB of resident memory.
// The benchmark itself holds the 20 blobs, and so needs over 1 GiB.
func BenchmarkTwentyUploadsAtOnce(b *testing.B) {
	const uploads = 20
	w, data := newWorld(b, "--limits", "fleet"), noise(blob.MaxSize)
	client := w.client()
	b.SetBytes(uploads * blob.MaxSize)
	for b.Loop() {
		var group errgroup.Group
		var begun sync.WaitGroup
		begun.Add(uploads)
		for range uploads {
			group.Go(func() error {
				arrive := sync.OnceFunc(begun.Done)
				defer arrive()
				// None gets past its first MiB before all have.
				together := func(done, _ int64) {
					if done > 1<<20 {
						arrive()
						begun.Wait()
					}
				}
				_, err := client.Upload(b.Context(), blob.Draft{To: w.bob.Peer().UUAID}, bytes.NewReader(data),
					blob.UploadOptions{Size: blob.MaxSize, Progress: together})
				return err
			})
		}
		require.NoError(b, group.Wait())
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.broker.Process.Pid)) // Without it, peakMiB skips.
	peak := peakMiB(b, string(status))
	b.ReportMetric(peak, "broker-MiB")
	require.Less(b, peak, 64.0)
}
