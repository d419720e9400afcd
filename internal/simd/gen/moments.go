package main

// moments adds the listed rows to the running sums of a table's columns, a vector of columns at a time.
// It rounds as the portable kernel does, so it has no fused multiply-add.
func (g *gatherer) moments() {
	g.sweep(g.field("columns"), g.lanes, func(j scalar) {
		of := func(name string) mem { return indexed(g.arg(name), j, g.size) }
		first := g.load(of("first"))
		sum := g.load(of("sum"))
		squares := g.load(of("squares"))
		lowest := g.load(of("lowest"))
		highest := g.load(of("highest"))
		cells := g.arg("table")
		g.LEAQ(indexed(cells, j, g.stored), cells)
		index := g.arg("index")
		g.repeat(g.arg("rows"), func() {
			row := g.copyOf(at(index, 0))
			g.IMULQ(g.field("tableRow"), row)
			x := g.read(indexed(cells, row, 1))
			g.VMINPD(lowest, x, lowest)
			g.VMAXPD(highest, x, highest)
			d := g.sub(x, first)
			g.addTo(sum, d)
			g.addTo(squares, g.mul(d, d))
			g.ADDQ(imm(8), index)
		})
		g.VMOVUPS(sum, of("sum"))
		g.VMOVUPS(squares, of("squares"))
		g.VMOVUPS(lowest, of("lowest"))
		g.VMOVUPS(highest, of("highest"))
	})
}
