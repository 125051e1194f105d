package disk

import (
	"io/fs"
	"os"
	"reflect"
	"sync"
	"syscall"
)

// An osFileInfo is the type behind package os's FileInfo, with the indexes of its fields. It is
// the only one that os.SameFile accepts, and package os makes one only from a real file.
type osFileInfo struct {
	reflect.Type
	name, size, mode, modTime []int
}

var findOSFileInfo = sync.OnceValue(func() *osFileInfo {
	info, err := os.Lstat("/")
	if err != nil {
		panic("loopsim: " + err.Error())
	}
	t := reflect.TypeOf(info).Elem()
	index := func(name string) []int {
		field, _ := t.FieldByName(name) // setField panics if it is missing
		return field.Index
	}
	return &osFileInfo{t, index("name"), index("size"), index("mode"), index("modTime")}
})

// info describes n as package os would. Its device is zero, so it is never the same as a real file.
func (n *inode) info(name string) fs.FileInfo {
	t := findOSFileInfo()
	v := reflect.New(t.Type)
	setField(v, t.name, name)
	setField(v, t.size, n.size())
	setField(v, t.mode, n.mode)
	setField(v, t.modTime, n.modified)
	info := v.Interface().(fs.FileInfo)
	sys := info.Sys().(*syscall.Stat_t)
	sys.Ino, sys.Size = n.number, n.size()
	if n.removal == nil {
		sys.Nlink = 1
	}
	return info
}

// setField sets an unexported field of the struct that v points to. It panics unless the field is a T.
func setField[T any](v reflect.Value, index []int, value T) {
	field := v.Elem().FieldByIndex(index)
	if field.Type() != reflect.TypeFor[T]() {
		panic("loopsim: package os has changed the fields of its FileInfo")
	}
	*(*T)(field.Addr().UnsafePointer()) = value
}
