package disk

import (
	"io/fs"
	"os"
	"reflect"
	"sync"
	"syscall"
)

// osFileInfo is the type behind package os's FileInfo. It is the only one that
// os.SameFile accepts, and package os makes one only from a real file.
var osFileInfo = sync.OnceValue(func() reflect.Type {
	info, err := os.Lstat("/")
	if err != nil {
		panic("loopsim: " + err.Error())
	}
	return reflect.TypeOf(info).Elem()
})

// info describes n as package os would. Its device is zero, so it is never the same as a real file.
func (n *inode) info(name string) fs.FileInfo {
	v := reflect.New(osFileInfo())
	setField(v, "name", name)
	setField(v, "size", n.size())
	setField(v, "mode", n.mode)
	setField(v, "modTime", n.modified)
	info := v.Interface().(fs.FileInfo)
	sys := info.Sys().(*syscall.Stat_t)
	sys.Ino, sys.Size = n.number, n.size()
	if n.removal == nil {
		sys.Nlink = 1
	}
	return info
}

// setField sets an unexported field of the struct that v points to. It panics unless the field is a T.
func setField[T any](v reflect.Value, name string, value T) {
	field := v.Elem().FieldByName(name)
	*reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(*T) = value
}
