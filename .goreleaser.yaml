# `goreleaser release --snapshot --clean` builds everything into dist/ and publishes nothing.
# `node packaging/npm/pack.mjs` then makes the npm packages from those binaries.
version: 2
project_name: preheat

before:
  hooks:
    - sh packaging/completions.sh

builds:
  - main: ./cmd/preheat
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/preheat-mcp/preheat/internal/version.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - { goos: windows, formats: [zip] }
    files:
      - LICENSE
      - "*.md"
      - docs/*
      - { src: packaging/completions/*, dst: completions }

nfpms:
  - formats: [deb]
    maintainer: The preheat maintainers
    description: Put every MCP server's tools in an agent's first turn
    homepage: https://github.com/preheat-mcp/preheat
    license: Apache-2.0
    section: utils
    contents:
      - { src: LICENSE, dst: /usr/share/doc/preheat/copyright }
      - { src: LICENSE, dst: /usr/share/doc/preheat/LICENSE }
      - { src: ./*.md, dst: /usr/share/doc/preheat/ }
      - { src: docs/*, dst: /usr/share/doc/preheat/docs/ }
      - { src: packaging/completions/preheat.bash, dst: /usr/share/bash-completion/completions/preheat }
      - { src: packaging/completions/preheat.zsh, dst: /usr/share/zsh/vendor-completions/_preheat }
      - { src: packaging/completions/preheat.fish, dst: /usr/share/fish/vendor_completions.d/preheat.fish }

checksum:
  name_template: checksums.txt

release:
  draft: true
