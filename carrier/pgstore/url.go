package pgstore

import (
	"errors"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// parseURL refuses a URL in which part of a password could be taken for the host or
// the database, since errors name those.
func parseURL(text string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	if scheme = strings.ToLower(scheme); scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("a database URL begins with postgres://, as in postgres://user@host:5432/database")
	}
	user := rest[:max(strings.LastIndexByte(rest, '@'), 0)]
	if _, err := url.PathUnescape(user); err != nil || strings.ContainsAny(user, "@/?# ") {
		return nil, errors.New("the database URL is ambiguous: in a name or a password, " +
			"write @ as %40, / as %2F, ? as %3F, # as %23, % as %25 and a space as %20")
	}

	config, err := pgxpool.ParseConfig(scheme + "://" + rest)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		if strings.Contains(rest, "password=") {
			// The cause would quote the parameter at fault, which may be half a password.
			return nil, errors.New("cannot parse the database URL; move its password= to PGPASSWORD to be told why")
		}
		bad.ConnString = "the database URL"
	}
	return config, err
}
