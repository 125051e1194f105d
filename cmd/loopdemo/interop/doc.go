// Package interop tests "loopdemo serve" with real Redis client libraries on their default
// settings. It is a module of its own, so that Tickloop does not depend on them.
//
// Run it with "make interop", which installs ioredis. It needs Node.js, and a Python with redis-py.
package interop
