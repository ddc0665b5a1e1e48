package pgtest_test

import (
	"fmt"

	"github.com/pillar-go/pillar/internal/pgtest"
)

func ExampleWith() {
	fmt.Println(pgtest.With("postgres://127.0.0.1/mail", "default_transaction_isolation", "repeatable read"))
	// Output: postgres://127.0.0.1/mail?default_transaction_isolation=repeatable%20read
}
