package agentcmd

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"zombiezen.com/go/sqlite"

	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

var errDiskFull = &refusal.Error{Code: "disk-full", Fix: "The disk is full, or takes no more writes; make room and try again, since nothing was lost"}

// Explain words an error for a person: it turns the storage's own reports of a full
// disk or a corrupt file into refusals. Any other error is returned as it is.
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
		return errDiskFull.WithCause(cause)
	case code.ToPrimary() == sqlite.ResultCorrupt || code == sqlite.ResultNotADB:
		return mailbox.ErrDamaged.WithCause(cause)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG):
		return errDiskFull.WithCause(err)
	}
	return err
}
