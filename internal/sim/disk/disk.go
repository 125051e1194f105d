// Package disk is a simulated host's disk, which fills the seam under loopfs.
//
// A Disk keeps two versions of everything: what reads see, and what is durable. The
// changes between them are pending until a sync, and a crash draws which of them
// survive. Each process of the host uses the Disk through a Session of its own.
package disk

import (
	"io/fs"
	"math/rand/v2"
	"path"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sim/agenda"
)

// defaultCapacity is the Capacity of a new Disk.
const defaultCapacity = 1 << 30

// A Host is the machine that a Disk is in. It chooses the disk's delays and errors.
type Host interface {
	// Now returns the time for a file's ModTime.
	Now() time.Time
	// DrawSyncLatency returns how long a sync takes.
	DrawSyncLatency() time.Duration
	// DrawError reports whether a write or a sync fails with EIO.
	DrawError() bool
	// CallEnded is told of each call once it has taken effect and has its result.
	CallEnded(*disk.Call)
}

// A Disk is a tree of files and directories. It behaves as Linux does for the
// superuser, with a umask of 022 and no links.
type Disk struct {
	// Capacity bounds the sum of the files' sizes, and may change at any time.
	Capacity int64

	host   Host
	agenda *agenda.Agenda
	rand   *rand.Rand // for what a crash or a failed sync loses
	root   *inode
	used   int64

	version     uint64                      // counts the changes, to files and directories alike
	pending     container.List[*nameChange] // oldest first
	lastDirMove *nameChange
}

// New returns an empty disk.
func New(host Host, a *agenda.Agenda, r *rand.Rand) *Disk {
	d := &Disk{Capacity: defaultCapacity, host: host, agenda: a, rand: r}
	d.root = d.newInode(fs.ModeDir | 0o755)
	d.root.parent = d.root
	return d
}

// Crash cuts the power, and reports what that loses. The disk's Session must have ended.
func (d *Disk) Crash(report func(Loss)) {
	d.crashNames()
	d.used = 0
	d.reload(d.root, "/", report)
}

// reload makes what reads see of dir, which is at dirPath, and of all below it, equal to what survived.
func (d *Disk) reload(dir *inode, dirPath string, report func(Loss)) {
	dir.reportNames(dirPath, report)
	dir.reload()
	for _, name := range dir.names() {
		n := dir.entries[name]
		n.parent, n.linked = dir, true
		if n.isDir() {
			d.reload(n, path.Join(dirPath, name), report)
			continue
		}
		if sizeBefore, syncFailed := n.size(), n.diverged; n.crash(d.rand) {
			report(Loss{path.Join(dirPath, name), describeLostWrites(syncFailed, sizeBefore, n.size())})
		}
		d.used += n.size()
	}
}

func (d *Disk) nextVersion() uint64 {
	d.version++
	return d.version
}

// room returns how many bytes the files may still grow by.
func (d *Disk) room() int64 { return max(d.Capacity-d.used, 0) }
