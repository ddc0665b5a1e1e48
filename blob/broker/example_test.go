package broker_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/pillar-go/pillar/blob/broker"
)

func Example() {
	dir, err := os.MkdirTemp("", "broker")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	server, err := broker.NewServer(broker.ServerConfig{
		Path:   filepath.Join(dir, "broker.db"),
		Limits: broker.Limits{StoreBytes: 100 << 30, DailyObjects: broker.Unlimited},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// Agents name this broker as https://<host>/files.
	mux := http.NewServeMux()
	mux.Handle("/files/", http.StripPrefix("/files", server))

	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/files/healthz", nil))
	fmt.Println(reply.Code, reply.Body)
	// Output: 200 {"ok":true}
}
