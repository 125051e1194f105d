version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (net.PacketConn).Close
        - (*os.File).Close
        - (*github.com/tickloop/tickloop/loopfs.File).Close
        - (*github.com/tickloop/tickloop/loopnet.Conn).Close
        - (*github.com/tickloop/tickloop/loopnet.Listener).Close
        - (*github.com/tickloop/tickloop/loopnet.PacketConn).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
  exclusions:
    rules:
      - path: internal/testutil/kqueue/ # its names must be those of package unix
        linters: [revive]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
