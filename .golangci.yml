version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits # every launch would pay for one
    - gocritic
    - makezero
    - mirror
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    paths: [node_modules]
    rules:
      # Where a failed close can lose data, the code checks it in plain sight and not in a defer.
      - linters: [errcheck]
        source: '^\s*defer .*Close(Handle)?\('

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/preheat-mcp/preheat]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
