package mailbox

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"zombiezen.com/go/sqlite"

	"github.com/pillar-go/pillar/refusal"
)

// ErrDiskFull is what [Explain] makes of a write for which there was no room.
var ErrDiskFull = &refusal.Error{Code: "disk-full", Fix: "The disk is full, or takes no more writes; make room and try again, since nothing was lost"}

// Explain words an error for a person: it turns the storage's own reports of a full
// disk or a corrupt file into [ErrDiskFull] and [ErrDamaged]. Any other error is
// returned as it is.
func Explain(err error) error {
	if err == nil || refusal.Code(err) != "" {
		return err
	}
	code := sqlite.ErrCode(err)
	where, _, _ := strings.Cut(err.Error(), ": sqlite: ")
	cause := fmt.Errorf("%s: %s", where, code.ToPrimary().Message())
	switch {
	// Even a reader has to grow the WAL's index, and that fails as an I/O error.
	case code == sqlite.ResultFull || code == sqlite.ResultIOErrSHMSize || code == sqlite.ResultIOErrSHMOpen || code == sqlite.ResultIOErrWrite:
		return ErrDiskFull.WithCause(cause)
	case code.ToPrimary() == sqlite.ResultCorrupt || code == sqlite.ResultNotADB:
		return ErrDamaged.WithCause(cause)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG):
		return ErrDiskFull.WithCause(err)
	}
	return err
}
