// Package conformance runs test suites and libraries that were written elsewhere against Tickloop.
package conformance
