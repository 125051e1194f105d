package main

import "fmt"

// A command either adds its reply to s.out, or returns an error to be sent instead.
type command struct {
	minArgs, maxArgs int // after the name
	run              func(s *server, c *client, args [][]byte) error
	immediate        bool // it is not queued after MULTI
}

var commands map[string]command

// The table cannot be the variable's initializer, since EXEC refers to it.
func init() {
	const queued, immediate = false, true
	commands = map[string]command{
		"blpop":   {2, maxArgs, (*server).blpop, queued},
		"dbsize":  {0, 0, (*server).dbsize, queued},
		"del":     {1, maxArgs, (*server).del, queued},
		"discard": {0, 0, (*server).discard, immediate},
		"echo":    {1, 1, (*server).ping, queued},
		"exec":    {0, 0, (*server).exec, immediate},
		"get":     {1, 1, (*server).get, queued},
		"hello":   {0, maxArgs, (*server).hello, queued},
		"info":    {0, maxArgs, (*server).info, queued},
		"multi":   {0, 0, (*server).multi, immediate},
		"pexpire": {2, maxArgs, (*server).pexpire, queued},
		"ping":    {0, 1, (*server).ping, queued},
		"pttl":    {1, 1, (*server).pttl, queued},
		"quit":    {0, maxArgs, (*server).quit, immediate},
		"rpush":   {2, maxArgs, (*server).rpush, queued},
		"set":     {2, maxArgs, (*server).set, queued},

		// A web page can make a browser send HTTP here, with commands in the body.
		"post":  {0, maxArgs, (*server).hangUp, immediate},
		"host:": {0, maxArgs, (*server).hangUp, immediate},
	}
}

// An errorReply is an error for the client, in the words of Redis 7.
type errorReply string

func (r errorReply) Error() string { return string(r) }

const (
	errSyntax    errorReply = "ERR syntax error"
	errInteger   errorReply = "ERR value is not an integer or out of range"
	errWrongType errorReply = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errFull      errorReply = "OOM command not allowed when used memory > 'maxmemory'."
)

func (s *server) execute(c *client, request [][]byte) {
	var buf keywordBuffer
	var err error
	name, args := buf.lower(request[0]), request[1:]
	switch cmd, known := commands[string(name)]; {
	case !known:
		err = unknownCommand(request[0], args)
		c.transaction.fail()
	case len(args) < cmd.minArgs || len(args) > cmd.maxArgs:
		err = errorReply("ERR wrong number of arguments for '" + string(name) + "' command")
		c.transaction.fail()
	case c.transaction != nil && !cmd.immediate:
		err = s.enqueue(c.transaction, request)
		if err != nil {
			c.transaction.fail()
		}
	default:
		err = cmd.run(s, c, args)
	}
	if err != nil {
		s.out.fail(err.Error())
	}
}

// maxQuoted is how much of a client's text an error repeats.
const maxQuoted = 128

func clip(text []byte, size int) []byte { return text[:min(len(text), size)] }

func unknownCommand(name []byte, args [][]byte) error {
	var quoted []byte
	for i := 0; i < len(args) && len(quoted) < maxQuoted; i++ {
		quoted = fmt.Appendf(quoted, "'%s' ", clip(args[i], maxQuoted-len(quoted)))
	}
	return fmt.Errorf("ERR unknown command '%s', with args beginning with: %s", clip(name, maxQuoted), quoted)
}

func (s *server) ping(_ *client, args [][]byte) error {
	if len(args) == 0 {
		s.out.status("PONG")
	} else {
		s.out.bulk(args[0])
	}
	return nil
}

func (s *server) quit(c *client, _ [][]byte) error {
	s.out.status("OK")
	return s.hangUp(c, nil)
}

func (s *server) hangUp(c *client, _ [][]byte) error {
	c.closing = true
	return nil
}

func (s *server) dbsize(*client, [][]byte) error {
	s.out.integer(int64(len(s.store.entries)))
	return nil
}

func (s *server) get(c *client, args [][]byte) error {
	switch e := s.store.find(args[0]); {
	case e == nil:
		s.out.null(c.protocol)
	case e.isList():
		return errWrongType
	case c.closing: // in an EXEC whose client has gone, which might otherwise copy terabytes
	default:
		s.out.bulk(e.value)
	}
	return nil
}

func (s *server) set(c *client, args [][]byte) error {
	options, err := parseSetOptions(args[2:], s.loop.Now)
	if err != nil {
		return err
	}
	e := s.store.find(args[0])
	if options.ifAbsent && e != nil || options.ifPresent && e == nil {
		s.out.null(c.protocol)
		return nil
	}
	e = s.store.set(e, args[0], args[1])
	switch {
	case e == nil:
		return errFull
	case options.millis > 0:
		s.store.expire(e, options.millis)
	default:
		s.store.persist(e)
	}
	s.out.status("OK")
	return nil
}

func (s *server) del(_ *client, keys [][]byte) error {
	var removed int64
	for _, key := range keys {
		if e := s.store.find(key); e != nil {
			s.store.remove(e)
			removed++
		}
	}
	s.out.integer(removed)
	return nil
}

func (s *server) pexpire(c *client, args [][]byte) error {
	millis, ok := parseInt(args[1])
	switch {
	case len(args) > 2:
		return fmt.Errorf("ERR Unsupported option %s", clip(args[2], maxQuoted))
	case !ok:
		return errInteger
	case millis > maxMillis(s.loop.Now()):
		return errorReply("ERR invalid expire time in 'pexpire' command")
	case millis <= 0:
		return s.del(c, args[:1])
	}
	switch e := s.store.find(args[0]); {
	case e == nil:
		s.out.integer(0)
	case e.expiry == nil && !s.store.heap.allows(keyCost):
		return errFull
	default:
		s.store.expire(e, millis)
		s.out.integer(1)
	}
	return nil
}

func (s *server) pttl(_ *client, args [][]byte) error {
	switch e := s.store.find(args[0]); {
	case e == nil:
		s.out.integer(-2)
	case e.expiry == nil:
		s.out.integer(-1)
	default:
		s.out.integer(max(0, s.store.millisLeft(e)))
	}
	return nil
}

func (s *server) rpush(_ *client, args [][]byte) error {
	e := s.store.find(args[0])
	if e != nil && !e.isList() {
		return errWrongType
	}
	e = s.store.push(e, args[0], args[1:])
	if e == nil {
		return errFull
	}
	s.out.integer(int64(e.items.length))
	if s.executing == nil {
		s.serveWaiting(e)
	} else if s.waiting[e.key] != nil {
		s.executing.pushed = append(s.executing.pushed, e.key)
	}
	return nil
}

func (s *server) blpop(c *client, args [][]byte) error {
	keys := args[:len(args)-1]
	timeout, err := parseTimeout(args[len(keys)], s.loop.Now())
	if err != nil {
		return err
	}
	for _, key := range keys {
		switch e := s.store.find(key); {
		case e == nil:
		case !e.isList():
			return errWrongType
		default:
			encodeFirstItem(&s.out, e)
			s.store.pop(e)
			return nil
		}
	}
	if s.executing != nil { // a transaction cannot wait
		s.out.nullArray(c.protocol)
	} else {
		s.block(c, keys, timeout)
	}
	return nil
}
