package escrow

import "context"

// Tripwire is asked at each point where a process could die.
type Tripwire interface {
	// Trips reports whether the process dies at this point, or is dead.
	Trips(point string) bool
	Dead() bool
}

// OpenMortalService is OpenService with a journal that dies at the tripwire, and
// then loses what was not synced.
func OpenMortalService(ctx context.Context, cfg ServiceConfig, wire Tripwire) (*Service, error) {
	return openService(ctx, cfg, func(log eventLog) eventLog { return mortalLog{log, wire} })
}

type mortalLog struct {
	eventLog
	wire Tripwire
}

func (l mortalLog) Append(e *event) {
	if l.wire.Trips("before journal " + string(e.Type)) {
		return
	}
	l.eventLog.Append(e)
	if l.wire.Trips("after journal " + string(e.Type)) {
		_ = l.eventLog.Sync()
	}
}

func (l mortalLog) Sync() error {
	if !l.wire.Dead() && l.eventLog.Sync() == nil && !l.wire.Dead() {
		return nil
	}
	return ErrJournalFailed
}
