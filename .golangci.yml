version: "2"

run:
  build-tags: [outside, soak]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - gosec
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # The arrows between the packages point one way. docs/architecture.md draws them.
    depguard:
      rules:
        shared:
          files: ["**/internal/**", "**/manifest/**", "!**/internal/publish/**", "!**/internal/cli/**", "!**/internal/testbed/**"]
          deny:
            - {pkg: github.com/caddyard/caddy-ard/internal/publish, desc: only ard and its commands use these packages}
            - {pkg: github.com/caddyard/caddy-ard/internal/cli, desc: nothing uses the commands}
            - {pkg: github.com/caddyard/caddy-ard/tenant, desc: only ard has tenants}
        registry:
          files: ["**/registry/*.go"]
          list-mode: lax
          allow: [github.com/caddyard/caddy-ard/internal/publish/published]
          deny:
            - {pkg: github.com/caddyard/caddy-ard/internal/publish, desc: the registry learns of local sites from package published alone}
        ard:
          files: [$all, "!**/registry/**", "!**/cmd/**", "!**/e2e/**", "!**/internal/testbed/**"]
          deny:
            - {pkg: github.com/caddyard/caddy-ard/registry, desc: a build with only ard must link none of the registry}
        manifest:
          files: ["**/manifest/**", "**/internal/hostname/**", "**/internal/jsondoc/**", "!$test"]
          deny:
            - {pkg: net/http, desc: package manifest does no I/O}
            - {pkg: github.com/caddyard/caddy-ard/internal/web, desc: package manifest does no I/O}
            - {pkg: github.com/caddyserver, desc: package manifest does not need Caddy}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and the benchmark run programs on files and servers of their own making.
      - path: _test\.go|^bench/|^internal/testbed/|/indextest/
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/caddyard/caddy-ard]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
