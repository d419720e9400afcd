version: "2"
run:
  tests: true
linters:
  enable: [errorlint, gocritic, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: spmd/internal/mpi/, text: dupSubExpr} # in the code that cgo generates
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
