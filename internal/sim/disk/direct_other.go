//go:build !(linux || freebsd || netbsd || dragonfly)

package disk

// This system has no O_DIRECT.
const openDirect = 0
