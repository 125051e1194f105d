//go:build !linux

package files

import "os"

// copyACL does nothing here: these systems' calls for access control lists are in their C libraries.
func copyACL(*os.File, string) error { return nil }
