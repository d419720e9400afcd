// Package page writes self-contained HTML pages of text, tables and charts.
package page

import (
	_ "embed"
	"html/template"
	"io"
)

// A Page shows its parts in the order of these fields. All of their text is escaped.
type Page struct {
	Title        string
	Lead         string
	Preformatted string
	Table        [][]string // the first row is the header
	Notes        []string
	Charts       []Chart
	Tables       []Table
}

// A Table has a caption. The first of its rows is the header.
type Table struct {
	Caption string
	Rows    [][]string
}

//go:embed page.html
var layout string

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	t, err := template.New("page").Parse(layout)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}
