// Package loopwal is a write-ahead log: a file of records that keeps what it has
// acknowledged through kills, crashes, failed syncs and a full disk.
//
// A daemon rebuilds its state from the records when it opens the log.
//
//	g.log, err = loopwal.Open(t, file, func(record []byte) error {
//		g.names[string(record)] = true
//		return nil
//	})
//
// It calls [Log.Append] for each change, and replies once that future is done. When the
// file has grown too large, [Log.Rewrite] replaces the records with fewer.
//
// The log uses package loopfs, so on a host of a loopsim.World it is on that host's
// simulated disk. The manual's page docs/log.md describes the format.
//
// # Torn tails and damage
//
// A kill, a crash or a failure can leave the records of the last sync partly stored.
// That is a torn tail. [Open] keeps its records up to the first that is not whole, and
// drops the rest for good. So a record whose future failed, or never finished, may be
// replayed or not, but never without all those before it.
//
// No other record can pass for a torn tail, nor can one that was rewritten, or that
// was in the log at a successful Open or [Log.Close]. Damage to those is [ErrCorrupt].
// The exception is damage to a log that was not closed which also leaves no trace
// of any later sync, as when the end of the file is cut off. And a file whose start
// has been replaced by that of another log, such as the one before a Rewrite, is taken for that log.
package loopwal
