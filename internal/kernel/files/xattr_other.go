//go:build !linux

package files

import "os"

// copyAttributes does nothing here: these systems' calls for access control lists are in their C libraries.
func copyAttributes(*os.File, string) error { return nil }
