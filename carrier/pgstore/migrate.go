package pgstore

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

//go:embed schema.sql
var firstSchema string

// migrations are SQL scripts. A store's version is how many it has had.
var migrations = []string{firstSchema}

// migrationLock is the advisory lock that lets one replica migrate at a time. It
// spells "pillar".
const migrationLock = 0x70696c6c6172

// migrate brings the tables up to date and reads the salt. Tables that are up to
// date need no right to create.
func (s *Store) migrate(ctx context.Context) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(migrationLock)); err != nil {
			return err
		}
		version, err := readVersion(ctx, tx)
		if err != nil {
			return err
		}
		if version > len(migrations) {
			return fmt.Errorf("the tables have schema version %d and this release reads up to %d; upgrade to open them",
				version, len(migrations))
		}
		for ; version < len(migrations); version++ {
			if _, err := tx.Exec(ctx, migrations[version]+"; UPDATE pillar_totals SET version = version + 1"); err != nil {
				return fmt.Errorf("migrate to version %d: %w", version+1, err)
			}
		}
		return tx.QueryRow(ctx, "SELECT salt FROM pillar_totals").Scan(&s.salt)
	})
}

func readVersion(ctx context.Context, tx pgx.Tx) (version int, err error) {
	// The catalog, unlike to_regclass, shows what another replica has just created.
	const query = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'pillar_totals')"
	var exists bool
	if err := tx.QueryRow(ctx, query).Scan(&exists); err != nil || !exists {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT version FROM pillar_totals").Scan(&version)
	return version, err
}
