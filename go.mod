module github.com/convoy/convoy

go 1.26.0

require (
	github.com/sbromberger/gompi v0.2.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	gonum.org/v1/gonum v0.17.0 // indirect
)
