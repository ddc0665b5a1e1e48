package sqlitedb_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

func Example() {
	db, err := sqlitedb.Open(sqlitedb.Memory, sqlitedb.Schema{
		Name:       "notebook",
		Migrations: []string{"CREATE TABLE note (body TEXT)"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	err = db.Write(context.Background(), func(tx *sqlitedb.Tx) error {
		err := tx.Exec("INSERT INTO note VALUES (?)", "hello")
		fmt.Println("row", tx.LastID(), "changes", tx.Changes())
		return err
	})
	fmt.Println(err)
	// Output:
	// row 1 changes 1
	// <nil>
}
