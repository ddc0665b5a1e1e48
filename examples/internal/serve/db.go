package serve

import (
	"errors"
	"regexp"

	"github.com/spf13/cobra"
)

// connectionString matches what was meant for a database server, even if mistyped.
// It may hold a password, so it must not be used, or printed, as a file's name.
var connectionString = regexp.MustCompile(`^\s*[\w+]{2,}:(/|.*@)|://|(^|\s)(host|user|dbname|password)\s*=`)

// AcceptDBURL lets --db be a PostgreSQL URL too.
func (f *Flags) AcceptDBURL(cmd *cobra.Command) {
	f.acceptsURL = true
	cmd.Flags().Lookup("db").Usage = "the SQLite `file`, or a postgres:// URL"
}

// DBIsURL reports whether --db names a database server and not a file.
func (f *Flags) DBIsURL() bool { return connectionString.MatchString(f.DB) }

func (f *Flags) checkDB() error {
	if f.DBIsURL() && !f.acceptsURL {
		return errors.New("this server's --db is the path of a SQLite file; only a carrier can use PostgreSQL")
	}
	return nil
}
