package loophttp

import (
	"net/http"
	"strings"
)

// A byteSet holds the letters, the digits and some other bytes.
type byteSet [256]bool

func alphanumericsAnd(others string) *byteSet {
	set := new(byteSet)
	for _, b := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789" + others) {
		set[b] = true
	}
	return set
}

func (set *byteSet) holdsAll(s string) bool {
	for i := range len(s) {
		if !set[s[i]] {
			return false
		}
	}
	return true
}

var (
	tokenBytes = alphanumericsAnd("!#$%&'*+-.^_`|~")
	hostBytes  = alphanumericsAnd("!$%&'()*+,-.:;=[]_~")
)

// isToken reports whether s can be a method or the name of a field.
func isToken(s string) bool { return s != "" && tokenBytes.holdsAll(s) }

// isFieldValue reports whether s has no control character other than a tab.
func isFieldValue(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

// listHas reports whether a field's value names token, in any case.
func listHas(list, token string) bool {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' }) {
		if len(item) == len(token) && strings.EqualFold(item, token) { // the lengths rule out Unicode's folding
			return true
		}
	}
	return false
}

// first returns the first of a field's values, or "".
func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// hasBody reports whether a response with this status may have one.
func hasBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// isInterim reports whether another response follows one with this status.
func isInterim(status int) bool { return status/100 == 1 && status != http.StatusSwitchingProtocols }
