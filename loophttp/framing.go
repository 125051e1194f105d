package loophttp

import (
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A framing is all that decides where a reply ends, and whether its connection ends with it.
type framing struct {
	// These are from the request, which the handler may change.
	isHead, http11, keepAlive10, wantsClose bool

	// These are from the handler's header, at the time of WriteHeader.
	status                   int   // zero until then
	length                   int64 // of the body, or -1
	hasLength, hasConnection bool  // even with no value
	hasTrailers, hasDate     bool
	sniffs, upgrades         bool

	written   int64
	headSent  bool
	chunked   bool
	endsAtEOF bool // closing the connection now would make the reply look whole
}

// declared holds the values of the handler's fields that bear on the framing. It is
// pooled with the buffers, which makes the response that each request allocates a third smaller.
type declared struct {
	connection, codings, lengthField []string
	trailers                         []string // their names
}

func newFraming(r *http.Request) framing {
	connection, http11 := first(r.Header["Connection"]), r.ProtoAtLeast(1, 1)
	return framing{
		isHead: r.Method == http.MethodHead, http11: http11, length: -1,
		keepAlive10: !http11 && listHas(connection, "keep-alive"),
		wantsClose:  r.Close || listHas(connection, "close"),
	}
}

// leftOutOfInterim are the fields that describe a body.
var leftOutOfInterim = map[string]bool{"Content-Length": true, "Transfer-Encoding": true}

// recordHeader keeps what the head needs, so that later changes of the header can only add trailers.
func (w *response) recordHeader(status int) {
	w.status, w.sniffs = status, hasBody(status)
	names := make([]string, 0, 16)
	for name := range w.header {
		names = append(names, name)
	}
	slices.Sort(names) // so that a run replays
	for _, name := range names {
		values := w.header[name]
		w.recordField(&w.buffers.declared, name, values)
		switch {
		case name == "Connection", name == "Content-Length", name == "Transfer-Encoding": // appendHead decides on these
		case name == "Content-Type" && status == http.StatusNotModified:
		case isToken(name):
			w.buffers.fields.addField(name, values...)
		}
	}
}

func (f *framing) recordField(d *declared, name string, values []string) {
	switch name {
	case "Connection":
		d.connection, f.hasConnection = values, true
	case "Content-Length":
		f.hasLength = true
		if n, err := strconv.ParseInt(first(values), 10, 64); err == nil && n >= 0 {
			f.length, d.lengthField = n, values
		}
	case "Transfer-Encoding":
		d.codings, f.sniffs = values, f.sniffs && first(values) == ""
	case "Content-Encoding":
		f.sniffs = f.sniffs && first(values) == ""
	case "Content-Type":
		f.sniffs = false
	case "Date":
		f.hasDate = true
	case "Upgrade":
		f.upgrades = first(values) != ""
	case "Trailer":
		f.hasTrailers = f.hasTrailers || len(values) > 0
		for name := range strings.SplitSeq(strings.Join(values, ","), ",") {
			name = http.CanonicalHeaderKey(textproto.TrimString(name))
			if !strings.HasPrefix(name, "If-") && !slices.Contains(neverTrailers, name) {
				d.trailers = append(d.trailers, name)
			}
		}
	default:
		f.hasTrailers = f.hasTrailers || strings.HasPrefix(name, http.TrailerPrefix)
	}
}

// neverTrailers are the fields, apart from the conditions, that a recipient needs before the body.
var neverTrailers = strings.Fields(`Authorization Cache-Control Connection Content-Encoding Content-Length Content-Range
	Content-Type Expect Host Keep-Alive Max-Forwards Pragma Proxy-Authenticate Proxy-Authorization Proxy-Connection
	Range Realm Te Trailer Transfer-Encoding Www-Authenticate`)

// wrongLength reports whether the body differs from the length that was declared.
func (f *framing) wrongLength() bool {
	return f.length >= 0 && f.written != f.length && !f.isHead && hasBody(f.status)
}

// closeRequested reports whether the client or the handler has made this the connection's last reply.
func (w *response) closeRequested() bool {
	return (w.wantsClose || !w.http11) && !w.keepAlive10 || first(w.buffers.connection) == "close"
}

// A framer takes a response's body as it leaves the buffer, and sends it after the head. It never waits.
type framer response

// maxJoined is the most of a body that is copied so as to share one Send with its framing.
const maxJoined = 2 * holdSize

func (f *framer) Write(p []byte) (int, error) {
	w := (*response)(f)
	out := w.conn.server.out.reset()
	if !w.headSent {
		w.appendHead(out, p)
	}
	if len(p) > 0 && !w.isHead {
		w.appendBody(out, p)
	}
	w.send(*out)
	if w.failure != nil {
		return 0, w.failure
	}
	return len(p), nil
}

func (w *response) appendBody(out *output, p []byte) {
	if w.chunked {
		*out = append(strconv.AppendInt(*out, int64(len(p)), 16), "\r\n"...)
	}
	if len(p) <= maxJoined {
		*out = append(*out, p...)
	} else {
		w.send(*out)
		w.send(p)
		out.reset()
	}
	if w.chunked {
		out.add("\r\n")
	}
}

// appendHead chooses the framing. The body begins with start, which is all of it if the handler has returned.
func (w *response) appendHead(out *output, start []byte) {
	w.headSent = true
	out.addStatusLine(w.http11, w.status)
	*out = append(*out, w.buffers.fields...)
	if !w.hasDate {
		s := w.conn.server
		*out = append(*out, s.date.field(s.loop.Now())...)
	}
	if w.sniffs && len(start) > 0 {
		out.addField("Content-Type", http.DetectContentType(start))
	}
	if hasBody(w.status) {
		w.appendLength(out, len(start))
	}
	w.appendConnection(out)
	out.add("\r\n")
}

// appendLength says where the body ends.
func (w *response) appendLength(out *output, held int) {
	coding := first(w.buffers.codings)
	switch {
	case w.state == returned && !w.hasLength && !w.hasTrailers && coding == "" && (held > 0 || !w.isHead):
		w.length = int64(held)
		out.add("Content-Length: ")
		*out = append(strconv.AppendInt(*out, w.length, 10), "\r\n"...)
	case w.length >= 0 && (coding == "" || coding == "identity"):
		out.addField("Content-Length", w.buffers.lengthField...)
	case w.isHead:
	case !w.http11 || coding == "identity":
		w.endsAtEOF = true
	default:
		w.chunked = true
		if coding != "chunked" {
			out.addField("Transfer-Encoding", w.buffers.codings...)
		}
		out.addField("Transfer-Encoding", "chunked")
	}
}

// appendConnection says whether another request may follow.
func (w *response) appendConnection(out *output) {
	c := w.conn
	if w.endsAtEOF || w.closeRequested() || w.body != nil && !w.body.leavesConnUsable() {
		c.closeWhenDrained()
	}
	switch connection := first(w.buffers.connection); {
	case c.state == open && w.keepAlive10 && !w.hasConnection:
		out.addField("Connection", "keep-alive")
	case c.state == open, listHas(connection, "close"),
		w.status == http.StatusSwitchingProtocols && w.upgrades && listHas(connection, "upgrade"):
		out.addField("Connection", w.buffers.connection...)
	case w.http11 || w.keepAlive10 && !w.endsAtEOF:
		out.addField("Connection", "close")
	}
}

func (w *response) sendInterim(status int) {
	out := w.conn.server.out.reset()
	out.addStatusLine(w.http11, status)
	_ = w.header.WriteSubset(out, leftOutOfInterim) // an output cannot fail
	out.add("\r\n")
	w.send(*out)
}

// sendEnd sends the last chunk and the trailers, if the body is chunked.
func (w *response) sendEnd() error {
	if !w.chunked {
		return nil
	}
	trailer := http.Header{}
	for name, values := range w.header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			trailer[name] = values
		}
	}
	for _, name := range w.buffers.trailers {
		trailer[name] = slices.Concat(trailer[name], w.header[name])
	}
	out := w.conn.server.out.reset()
	out.add("0\r\n")
	_ = trailer.Write(out) // an output cannot fail
	out.add("\r\n")
	w.send(*out)
	return w.failure
}

// An output is a message as it is put together.
type output []byte

func (out *output) reset() *output {
	*out = (*out)[:0]
	return out
}

func (out *output) add(s string) { *out = append(*out, s...) }

func (out *output) Write(p []byte) (int, error) {
	*out = append(*out, p...)
	return len(p), nil
}

func (out *output) WriteString(s string) (int, error) {
	out.add(s)
	return len(s), nil
}

func (out *output) addStatusLine(http11 bool, status int) {
	if http11 {
		out.add("HTTP/1.1 ")
	} else {
		out.add("HTTP/1.0 ")
	}
	*out = append(strconv.AppendInt(*out, int64(status), 10), ' ')
	text := http.StatusText(status)
	if text == "" {
		text = "status code " + strconv.Itoa(status)
	}
	out.add(text)
	out.add("\r\n")
}

var lineBreaksToSpaces = strings.NewReplacer("\r", " ", "\n", " ")

// addField adds a line for each value. No value can begin another.
func (out *output) addField(name string, values ...string) {
	for _, value := range values {
		out.add(name)
		out.add(": ")
		out.add(textproto.TrimString(lineBreaksToSpaces.Replace(value)))
		out.add("\r\n")
	}
}

// A dateCache formats the Date field once a second.
type dateCache struct {
	second int64
	line   []byte
}

func (d *dateCache) field(now time.Time) []byte {
	if now.Unix() != d.second || d.line == nil {
		d.second, d.line = now.Unix(), now.UTC().AppendFormat(d.line[:0], "Date: "+http.TimeFormat+"\r\n")
	}
	return d.line
}
