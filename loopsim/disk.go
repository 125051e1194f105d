package loopsim

import (
	"cmp"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	simdisk "github.com/tickloop/tickloop/internal/sim/disk"
	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// SetDiskLatency has each later Sync and SyncDir, on every host, take from min to max.
// Other file calls take a hundredth of that. The default is 1 to 10 ms.
func (w *World) SetDiskLatency(min, max time.Duration) {
	w.diskLatency = checkSpan("SetDiskLatency", min, max)
}

// SetDiskErrors has each file call on a host fail with EIO with probability p, except
// for Seek, Lock, Close and File.Stat. A call that fails has no effect. What a failed Sync
// should have stored may be lost at any later read or crash, until it is written again.
//
// Once a process has been given such an error, it may exit as a real daemon would: if
// its main's error, or one that reaches nobody, wraps EIO, it is killed and Run goes on.
func (w *World) SetDiskErrors(name string, p float64) {
	w.find("SetDiskErrors", name).disk.errorRate = checkProbability("SetDiskErrors", p)
}

// SetDiskSize bounds the space that a host's files take. Holes take none, so Truncate
// reserves nothing. The default is 1 GiB. A write that does not fit stores what does,
// and fails with ENOSPC, on which a host exits as it does on EIO. Files that are
// already too large stay as they are.
//
// A removed file counts until it is closed.
func (w *World) SetDiskSize(name string, bytes int64) {
	h := w.find("SetDiskSize", name)
	if bytes < 0 {
		panicMisuse("SetDiskSize", "the size %d is negative", bytes)
	}
	h.disk.Capacity = bytes
}

// Disk returns a copy of what a host would read from its disk now, synced or not. As
// usual in package fs, its names have no leading slash. After Run it shows all that
// the host had written.
func (w *World) Disk(name string) fs.FS { return w.find("Disk", name).disk.Snapshot() }

// A hostDisk is a host's disk, with the settings that choose its delays and errors.
type hostDisk struct {
	*simdisk.Disk
	world     *World
	host      *host
	rand      *rand.Rand
	errorRate float64

	stormFaults   []*storm.Fault // SlowDisk and DiskErrors, which add to the script's settings
	failedInStorm bool           // the latest EIO or ENOSPC came while a storm was causing disk errors
}

func (w *World) newDisk(h *host) *hostDisk {
	d := &hostDisk{world: w, host: h, rand: w.newHostRand(h, forDisk)}
	d.Disk = simdisk.New(d, h.node.ID, &w.agenda, d.rand)
	return d
}

func (d *hostDisk) Now() time.Time { return epoch.Add(d.host.clock.read(d.world.agenda.Now())) }

func (d *hostDisk) DrawSyncLatency() time.Duration {
	latency := d.world.diskLatency.Draw(d.rand)
	for _, f := range d.stormFaults {
		latency += min(f.Delay.Max, agenda.Never-latency)
	}
	return latency
}

func (d *hostDisk) DrawError(kind simdisk.CallKind) bool {
	p := d.errorRate
	for _, f := range d.stormFaults {
		if kind == simdisk.Storing || f.AllCalls {
			p += (1 - p) * f.Probability
		}
	}
	return p > 0 && d.rand.Float64() < p
}

func (d *hostDisk) Running() bool { return d.world.phase != ended }

func (d *hostDisk) LongWriteBegan() { d.world.noteActivity(d.host, storm.LongWrite) }

func (d *hostDisk) Advise(path string, advice trace.Advice) {
	d.world.log.Advise(d.world.agenda.Now(), d.host.node.ID, path, advice)
}

// CallEnded records c. Its bytes are left out, as they may differ from run to run, like those of a key.
func (d *hostDisk) CallEnded(c *disk.Call) {
	e := d.world.log.NewFileCall(d.world.agenda.Now(), d.host.node.ID)
	call := e.File
	call.Op, call.Path, call.NewPath = c.Op.String(), c.Name, c.NewName
	call.Offset, call.Size, call.Err = c.Offset, c.N, nil
	switch c.Op {
	case disk.ReadFile:
		call.Size = int64(len(c.Data))
	case disk.Seek:
		call.Offset, call.Size = c.N, 0
	}
	if c.Err != nil {
		call.Err = cmp.Or(errors.Unwrap(c.Err), c.Err) // without the Op and the path, if it has them
		if errors.Is(c.Err, syscall.EIO) || errors.Is(c.Err, syscall.ENOSPC) {
			d.failedInStorm = slices.ContainsFunc(d.stormFaults, func(f *storm.Fault) bool { return f.Kind == storm.DiskErrors })
		}
	}
	d.world.log.Record(e)
	switch c.Op {
	case disk.Open:
		if c.Flag&os.O_TRUNC != 0 {
			d.world.noteActivity(d.host, storm.Rewrite)
		}
	case disk.Truncate, disk.Rename, disk.Remove:
		d.world.noteActivity(d.host, storm.Rewrite)
	case disk.Write, disk.WriteAt:
		d.world.noteActivity(d.host, storm.Write)
	case disk.Sync, disk.SyncDir:
		d.world.noteActivity(d.host, storm.Sync)
	}
}
