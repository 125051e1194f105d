package disk

import "github.com/tickloop/tickloop/internal/sim/trace"

// Each of these follows a path in a report.
const (
	adviceFailedSync trace.Advice = "failed to sync, so what was written to it may be lost even if a later sync succeeds. " +
		"Acknowledge nothing after an error from Sync: exit, and rewrite the file at the next start."
	adviceEvicted trace.Advice = "went back to older bytes with no crash, as the cache dropped what a failed sync had not stored. " +
		"Do not read such data back: write it again from memory, or treat it as torn."
	adviceOvertaken trace.Advice = "lost writes that came before one with O_SYNC, which syncs only its own bytes. Call Sync."
	adviceCutWrite  trace.Advice = "got only a part of a write, as its process died during the call. " +
		"Give each record a checksum, or use ReplaceFile."
	adviceHole trace.Advice = "met a full disk within its own size, as Truncate reserves no space. " +
		"Write zeros to reserve it, or handle ENOSPC."
	adviceFailedCall trace.Advice = "met EIO in a call that is no write or sync. Check every file call, " +
		"and take only fs.ErrNotExist to mean that a file is missing."
	adviceStale trace.Advice = "holds stale bytes, and not zeros, where an append was lost. " +
		"Find the end of a log by checksums."
	adviceReused trace.Advice = "holds bytes that the disk had freed, where an append was lost, so old records may pass for new ones. " +
		"Put a number in each record that changes whenever the log is replaced or truncated."
	adviceMiddleVersion trace.Advice = "has a sector that stored some of its unsynced writes and not the later ones. " +
		"Any version that was written may survive: write only what recovery can accept."
	adviceUnaligned trace.Advice = "is open with O_DIRECT, and refused a call. " +
		"Make its offset, its length and its buffer's address multiples of 512."
	adviceCreateDirectory trace.Advice = "was not opened, as O_CREATE cannot go with O_DIRECTORY. Use MkdirAll."
)

// advise explains how the file at path was torn.
func (how tearing) advise(host Host, path string) {
	if how.overtaken {
		host.Advise(path, adviceOvertaken)
	}
	if how.middleVersion {
		host.Advise(path, adviceMiddleVersion)
	}
	if how.garbage {
		host.Advise(path, adviceStale)
	}
	if how.reused {
		host.Advise(path, adviceReused)
	}
}
