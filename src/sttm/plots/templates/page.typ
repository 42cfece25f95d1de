// A picture's shapes, with its labels set over them. Labels come as data, so none is read as markup.
#let given = json(bytes(sys.inputs.page))
#let unit = given.unit * 1pt
#let (width, height) = given.size.map(length => length * unit)
#set document(date: datetime(year: 2000, month: 1, day: 1)) // PDF/A needs one. Fixed, so files repeat.
#set page(width: given.page.at(0) * 1pt, height: given.page.at(1) * 1pt, margin: 0pt, fill: white)
#set text(font: ("Helvetica", "Arial", "Liberation Sans", "Noto Sans", "DejaVu Sans"), top-edge: "baseline")
#place(center + horizon, block(width: width, height: height, context {
  place(top + left, image(bytes(sys.inputs.shapes), format: "svg", width: width, height: height))
  for label in given.labels {
    // The isolates let each label run in its own script's direction.
    let line = text("\u{2068}" + label.text + "\u{2069}", size: label.size * unit, fill: rgb(label.fill), style: label.style, weight: label.weight)
    let natural = measure(line).width
    let fitted = calc.min(natural, label.room * unit)
    line = box(width: natural + 1pt, line)
    if fitted < natural { line = scale(x: fitted / natural * 100%, origin: left, line) }
    let (x, y) = label.at
    place(top + left, dx: x * unit, dy: y * unit, rotate(label.angle * 1deg, origin: top + left, move(dx: -label.anchor * fitted, line)))
  }
}))
