// Package conformance runs test suites that were written elsewhere against Tickloop.
package conformance
