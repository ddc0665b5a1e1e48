package service_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

var schema = sqlitedb.Schema{Name: "test", Migrations: []string{"CREATE TABLE t (n)"}}

func Example() {
	s, _ := service.Open(sqlitedb.Memory, schema, nil)
	defer s.Close()

	ctx, stop := context.WithCancel(context.Background())
	_ = s.Run(ctx, func(context.Context) error {
		s.Start("greet", func(context.Context) error {
			fmt.Println("working")
			stop()
			return nil
		})
		return nil
	})
	// Output: working
}

func nothing(context.Context) error { return nil }

func running(t *testing.T) *service.Service {
	s, err := service.Open(sqlitedb.Memory, schema, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	go func() { assert.NoError(t, s.Run(context.Background(), nothing)) }()
	synctest.Wait()
	return s
}

func TestTasksOfOneKeyTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := running(t)
		ended := make(chan string, 4)
		task := func(name string) service.Task {
			return func(ctx context.Context) error {
				ended <- fmt.Sprint(name, " ", retry.Sleep(ctx, time.Minute))
				return nil
			}
		}
		s.Start("key", task("first"))
		synctest.Wait()
		s.Start("key", task("passed over"))
		s.Start("key", task("second"))
		assert.Equal(t, "first <nil>", <-ended)
		synctest.Wait()
		s.Restart("key", task("third"))
		assert.Equal(t, "second context canceled", <-ended)
		assert.Equal(t, "third <nil>", <-ended)
	})
}

func TestAFailedTaskRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, attempts := running(t), 0
		s.Start("key", func(context.Context) error {
			if attempts++; attempts < 3 {
				return errors.New("disk full")
			}
			return nil
		})
		time.Sleep(time.Hour)
		require.NoError(t, s.Close())
		assert.Equal(t, 3, attempts)
	})
}

func TestCloseEndsRequestsAndRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := running(t)
		require.ErrorIs(t, s.Run(t.Context(), nothing), service.ErrRunning)
		handler := s.Handler(func(_ http.ResponseWriter, r *http.Request) error { return retry.Sleep(r.Context(), time.Hour) })
		during, after := httptest.NewRecorder(), httptest.NewRecorder()
		go handler.ServeHTTP(during, httptest.NewRequest(http.MethodGet, "/", nil))
		synctest.Wait()

		require.NoError(t, s.Close())
		handler.ServeHTTP(after, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, []int{503, 503}, []int{during.Code, after.Code})
		assert.Equal(t, map[string]int64{"unavailable": 2}, s.Refusals())
		assert.ErrorIs(t, s.Run(t.Context(), nothing), service.ErrClosed)
	})
}

func TestOneServiceAtATimeHasAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "test.db")
	first, err := service.Open(path, schema, nil)
	require.NoError(t, err)
	_, err = service.Open(path, schema, nil)
	require.ErrorContains(t, err, "another server")
	require.NoError(t, first.Close())

	second, err := service.Open(path, schema, nil)
	require.NoError(t, err)
	assert.NoError(t, second.Close())
}

func TestCheckStoreNeedsRoomForAWrite(t *testing.T) {
	for spoil, mend := range map[string]string{
		"PRAGMA query_only = ON":    "PRAGMA query_only = OFF",
		"PRAGMA max_page_count = 1": "PRAGMA max_page_count = 1000",
	} {
		synctest.Test(t, func(t *testing.T) {
			s := running(t)
			require.NoError(t, s.DB.Read(t.Context(), func(tx *sqlitedb.Tx) error { return tx.Exec(spoil) }))
			assert.ErrorIs(t, s.CheckStore(t.Context()), refusal.ErrUnavailable, spoil)

			require.NoError(t, s.DB.Read(t.Context(), func(tx *sqlitedb.Tx) error { return tx.Exec(mend) }))
			time.Sleep(time.Second)
			assert.NoError(t, s.CheckStore(t.Context()))
		})
	}
}
