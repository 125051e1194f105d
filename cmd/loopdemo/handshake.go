package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
)

// redisVersion is the version of Redis whose replies the server follows. Clients choose features by it.
const redisVersion = "7.0.0"

// hello is HELLO [2 | 3 [AUTH user password] [SETNAME name]]. The options are treated as by a
// Redis that has no password, except that the name is not kept: no command here would show it.
func (s *server) hello(c *client, args [][]byte) error {
	version := int64(c.protocol)
	if len(args) > 0 {
		var ok bool
		version, ok = parseInt(args[0])
		if !ok {
			return errorReply("ERR Protocol version is not an integer or out of range")
		}
		if version != int64(resp2) && version != int64(resp3) {
			return errorReply("NOPROTO unsupported protocol version")
		}
		if err := checkHelloOptions(args[1:]); err != nil {
			return err
		}
	}
	c.protocol = protocol(version)

	out := &s.out
	text := func(name, value string) { out.bulk([]byte(name)); out.bulk([]byte(value)) }
	number := func(name string, value int64) { out.bulk([]byte(name)); out.integer(value) }
	out.pairs(c.protocol, 7)
	text("server", "redis")
	text("version", redisVersion)
	number("proto", version)
	number("id", c.id)
	text("mode", "standalone")
	text("role", "master")
	out.bulk([]byte("modules"))
	out.array(0)
	return nil
}

func checkHelloOptions(args [][]byte) error {
	var buf keywordBuffer
	for len(args) > 0 {
		switch option := buf.lower(args[0]); {
		case string(option) == "setname" && len(args) >= 2:
			args = args[2:]
		case string(option) != "auth" || len(args) < 3:
			return fmt.Errorf("ERR Syntax error in HELLO option '%s'", clip(args[0], maxQuoted))
		case string(args[1]) != "default":
			return errorReply("WRONGPASS invalid username-password pair or user is disabled.")
		default:
			args = args[3:]
		}
	}
	return nil
}

// info is INFO [section...].
func (s *server) info(_ *client, args [][]byte) error {
	named := func(name string) bool {
		return slices.ContainsFunc(args, func(arg []byte) bool { return bytes.EqualFold(arg, []byte(name)) })
	}
	all := len(args) == 0 || named("default") || named("all") || named("everything")
	var text []byte
	section := func(name, format string, values ...any) {
		if !all && !named(name) {
			return
		}
		if text != nil {
			text = append(text, "\r\n"...)
		}
		text = fmt.Appendf(fmt.Appendf(text, "# %s\r\n", name), format, values...)
	}
	section("Server", "redis_version:%s\r\nredis_mode:standalone\r\nprocess_id:%d\r\n", redisVersion, os.Getpid())
	section("Clients", "connected_clients:%d\r\nmaxclients:%d\r\n", s.clients.Len(), maxClients)
	section("Memory", "used_memory:%d\r\nmaxmemory:%d\r\nmaxmemory_policy:noeviction\r\n", maxStore-s.store.room, maxStore)
	section("Persistence", "loading:0\r\n")
	section("Replication", "role:master\r\n")
	if keys := len(s.store.entries); keys > 0 {
		section("Keyspace", "db0:keys=%d,expires=%d\r\n", keys, s.store.expiring)
	} else {
		section("Keyspace", "")
	}
	s.out.bulk(text)
	return nil
}
