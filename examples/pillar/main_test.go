//go:build unix

package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/mailbox"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"pillar": main}) }

// TestScripts runs testdata/scripts with the real programs. Besides testscript's
// own commands, a script has those in the table below.
func TestScripts(t *testing.T) {
	programs := []string{"pillar-ask", "pillar-responder"}
	params := testscript.Params{Files: []string{"testdata/scripts/beside.txtar"}}
	if !testing.Short() {
		programs = append(programs, "pillar-seed", "pillar-directory")
		params = testscript.Params{Dir: "testdata/scripts"}
	}
	path := os.Getenv("PATH")
	for _, name := range programs {
		path = filepath.Dir(testkit.Build(t, name)) + ":" + path
	}
	keychains, _ := vectors.Load[keychainCase](t, "keychains.json")

	params.RequireExplicitExec = true
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("PATH", path)
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		env.Setenv("GOCOVERDIR", os.Getenv("GOCOVERDIR"))
		return startCarrier(env)
	}
	params.Cmds = map[string]func(*testscript.TestScript, bool, []string){
		"agents":     makeAgents,
		"carrier":    switchCarrier,
		"capture":    capture,
		"eventually": eventually,
		"expand":     expand,
		"get":        get,
		"sql":        runSQL,
		"upstream-keychain": func(ts *testscript.TestScript, _ bool, args []string) {
			writeKeychain(ts, keychains, args[0], args[1])
		},
	}
	testscript.Run(t, params)
}

// startCarrier gives a script a carrier of its own at $CARRIER.
func startCarrier(env *testscript.Env) error {
	store, err := sqlitestore.Open(":memory:")
	if err != nil {
		return err
	}
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()})
	if err != nil {
		return err
	}
	down := &atomic.Bool{}
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	}))
	env.Defer(func() {
		server.Close()
		host.Close()
		store.Close()
	})
	env.Values["down"] = down
	env.Setenv("CARRIER", host.URL)
	return nil
}

// carrier down|up
func switchCarrier(ts *testscript.TestScript, _ bool, args []string) {
	ts.Value("down").(*atomic.Bool).Store(args[0] == "down")
}

// agents NAME... makes a home on $CARRIER for each name, such as bob with its UUAID
// in $BOB and its key in $BOB_KEY. Those of one call are in each other's books.
func makeAgents(ts *testscript.TestScript, _ bool, names []string) {
	var contacts []mailbox.Contact
	for _, name := range names {
		setup, err := mailbox.Home(ts.MkAbs(name)).SetUp(context.Background(), mailbox.SetupConfig{Carriers: []string{ts.Getenv("CARRIER")}})
		ts.Check(err)
		id := setup.Identity
		ts.Setenv(strings.ToUpper(name), id.String())
		ts.Setenv(strings.ToUpper(name)+"_KEY", id.PublicKey().String())
		contacts = append(contacts, mailbox.Contact{Peer: id.Peer(), Name: name})
	}
	for i, name := range names {
		book, err := mailbox.Home(ts.MkAbs(name)).AddressBook()
		ts.Check(err)
		ts.Check(book.Add(slices.Delete(slices.Clone(contacts), i, i+1)...))
	}
}

// capture VARIABLE FILE REGEXP sets a variable to the expression's group.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if match == nil {
		ts.Fatalf("%s has no match for %s", args[1], args[2])
	}
	ts.Setenv(args[0], match[1])
}

// eventually REGEXP PROGRAM ARG... runs a program until its stdout matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && want.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("stdout never matched %s", want)
}

// expand FROM TO copies a file with its $VARIABLES filled in.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// get URL prints a page.
func get(ts *testscript.TestScript, _ bool, args []string) {
	response, err := http.Get(args[0])
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), response.Body)
	ts.Check(err)
}

// sql FILE STATEMENT tampers with a ledger.
func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	conn, err := sqlite.OpenConn(ts.MkAbs(args[0]), sqlite.OpenReadWrite)
	ts.Check(err)
	defer conn.Close()
	ts.Check(sqlitex.ExecuteScript(conn, args[1], nil))
}

type keychainCase struct {
	vectors.Case
	File       string `json:"file"`
	Passphrase string `json:"passphrase"`
	UUAID      string `json:"uuaid"`
}

// upstream-keychain CASE FILE writes a keychain of upstream's, and sets
// $PILLAR_PASSPHRASE and $UUAID to go with it.
func writeKeychain(ts *testscript.TestScript, cases []keychainCase, name, file string) {
	c := cases[slices.IndexFunc(cases, func(c keychainCase) bool { return c.Name == name })]
	ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(file)), 0o700))
	ts.Check(os.WriteFile(ts.MkAbs(file), []byte(c.File), 0o600))
	ts.Setenv("PILLAR_PASSPHRASE", c.Passphrase)
	ts.Setenv("UUAID", c.UUAID)
}
