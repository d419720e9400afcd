version: "2"
run:
  tests: true
linters:
  enable: [errorlint, gocritic, misspell, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      locale: UK
      ignore-rules: [color, gray, optimizer, normalize, initialize, initialized, finalize, finalized, behavior]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
