package testkit

import (
	"bufio"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Build compiles the command examples/<name> and returns the program's path.
func Build(tb testing.TB, name string) string {
	tb.Helper()
	program := filepath.Join(tb.TempDir(), name)
	output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program,
		path.Join("github.com/pillar-go/pillar/examples", name)).CombinedOutput()
	require.NoError(tb, err, "%s", output)
	return program
}

// Server is a running server command.
type Server struct {
	// URL is where it listens.
	URL string
	// Process is the running program.
	Process *os.Process

	wait func() error
	mu   sync.Mutex
	log  strings.Builder
}

var listening = regexp.MustCompile(`msg=listening url=(\S+)`)

// StartServer runs a server command and returns once it logs that it is listening.
// It is killed when the test ends.
func StartServer(tb testing.TB, cmd *exec.Cmd) *Server {
	tb.Helper()
	stderr, err := cmd.StderrPipe()
	require.NoError(tb, err)
	require.NoError(tb, cmd.Start())

	s := &Server{Process: cmd.Process}
	urls := make(chan string, 1)
	var reading sync.WaitGroup
	reading.Go(func() { s.follow(bufio.NewScanner(stderr), urls) })
	s.wait = sync.OnceValue(func() error {
		reading.Wait()
		return cmd.Wait()
	})
	tb.Cleanup(s.Kill)

	s.URL = <-urls
	require.NotEmpty(tb, s.URL, "%s ended without listening:\n%s", cmd, s.Log())
	return s
}

func (s *Server) follow(lines *bufio.Scanner, urls chan<- string) {
	defer close(urls)
	for found := false; lines.Scan(); {
		s.mu.Lock()
		s.log.WriteString(lines.Text() + "\n")
		s.mu.Unlock()
		if match := listening.FindStringSubmatch(lines.Text()); match != nil && !found {
			found = true
			urls <- match[1]
		}
	}
}

// Port returns the port of URL, for starting the server again in the same place.
func (s *Server) Port() string { return s.URL[strings.LastIndexByte(s.URL, ':')+1:] }

// Log returns what the server has written to stderr.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// Kill ends the server with SIGKILL and waits for it.
func (s *Server) Kill() {
	_ = s.Process.Kill() // It may have ended already.
	_ = s.wait()
}

// Stop ends the server with SIGTERM, and returns nil if it exits with 0.
func (s *Server) Stop() error {
	if err := s.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return s.wait()
}
