package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// root is the main module, seen from this one.
const root = "../.."

// build compiles a command as a user would, once, and returns its path.
func (b *bench) build(name string) string {
	program := filepath.Join(b.dir, name)
	if _, err := os.Stat(program); err != nil {
		goCommand("build", "-o", program, "./examples/"+name)
	}
	return program
}

func goCommand(args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	if err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", cmd, err, output))
	}
	return string(output)
}

// server is a carrier or a NATS server in a process of its own.
type server struct {
	address string
	dir     string
	cmd     *exec.Cmd
}

// launcher makes the command of a server that keeps its data in dir.
type launcher func(dir string) *exec.Cmd

// carrier is the shipped command with the fleet preset.
func (b *bench) carrier(flags ...string) launcher {
	program := b.build("pillar-carrier")
	return func(dir string) *exec.Cmd {
		return exec.Command(program, append([]string{"--limits", "fleet", "--port", "0", "--db", storePath(dir)}, flags...)...)
	}
}

func storePath(dir string) string { return filepath.Join(dir, "carrier.db") }

// slowed delays each of a server's fsyncs. The filter leaves all its other system
// calls at full speed.
func slowed(launch launcher, delay time.Duration) launcher {
	return func(dir string) *exec.Cmd {
		inner := launch(dir)
		cmd := exec.Command("strace", append([]string{
			"--daemonize", "--follow-forks", "--seccomp-bpf", "--output=/dev/null", "--trace=fsync,fdatasync",
			fmt.Sprintf("--inject=fsync,fdatasync:delay_exit=%d", delay.Microseconds()),
		}, inner.Args...)...)
		cmd.Env = inner.Env
		return cmd
	}
}

var listening = regexp.MustCompile(`msg=listening url=\w+://(\S+)`)

func (b *bench) newDir() string { return must(os.MkdirTemp(b.dir, "data-")) }

// startIn returns once the server listens.
func startIn(dir string, launch launcher) *server {
	s := &server{dir: dir, cmd: launch(dir)}
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stderr := bufio.NewReader(must(s.cmd.StderrPipe()))
	check(s.cmd.Start())
	for logged := ""; s.address == ""; {
		line, err := stderr.ReadString('\n')
		if logged += line; err != nil {
			panic(fmt.Sprintf("%s ended without listening:\n%s", s.cmd, logged))
		}
		if match := listening.FindStringSubmatch(line); match != nil {
			s.address = match[1]
		}
	}
	go func() { _, _ = io.Copy(os.Stderr, stderr) }()
	return s
}

func (s *server) url() string { return "http://" + s.address }

func (s *server) kill() {
	check(syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL))
	_ = s.cmd.Wait() // It reports the kill.
}

// discard kills the server, and lets the disk settle so that the next one does not
// pay for its writes.
func (s *server) discard() {
	s.kill()
	check(os.RemoveAll(s.dir))
	syscall.Sync()
}

func (s *server) proc(name string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, name))))
}

// cpu returns the processor time that the server has used.
func (s *server) cpu() time.Duration {
	const userField, systemField, tick = 13, 14, 10 * time.Millisecond
	fields := strings.Fields(s.proc("stat"))
	return time.Duration(must(strconv.Atoi(fields[userField]))+must(strconv.Atoi(fields[systemField]))) * tick
}

// resident returns the server's memory in bytes.
func (s *server) resident() int {
	return must(strconv.Atoi(strings.Fields(s.proc("statm"))[1])) * os.Getpagesize()
}
