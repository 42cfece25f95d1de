"""A derivation as a person would set it out, in plain text, in Markdown or in LaTeX."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np

from . import expressions as ex
from .collapsed import Collapsed, Conditional
from .expressions import ONE, TRUE, Expr
from .families.family import Factor
from .families.sorting import blaming
from .known import Known
from .module import code_of
from .printing import Latex, Text, spelled
from .sites import Site
from .tables import Draws, Table, solve

_WIDTH, _MOST_LISTED = 100, 12
_GLUE = "\xa0"  # No line ends inside a formula.
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{amsmath,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\raggedright
% A formula that is too wide for the page is scaled down.
\newsavebox{\formula}
\newcommand{\fit}[1]{\sbox{\formula}{$\displaystyle #1$}%
  \ifdim\wd\formula>\linewidth\resizebox{\linewidth}{!}{\usebox{\formula}}\else\usebox{\formula}\fi}
\begin{document}"""


class Line(NamedTuple):
    left: str
    sign: str
    right: str
    note: str = ""


class PlainWriter:
    """Each method gives paragraphs."""

    printer: type[Text] = Text
    signs = {"~": "~", "=": "=", "∝": "∝", "×": "×", "|": "|"}

    def __init__(self, collapsed: Collapsed) -> None:
        self.collapsed, self.names = collapsed, collapsed.names
        self.show = self.printer(self.names)

    def heading(self, text: str) -> str:
        return f"{text}\n{'-' * len(text)}"

    def paragraph(self, text: str) -> str:
        return fill(text, _WIDTH, break_on_hyphens=False, break_long_words=False).replace(
            _GLUE, " "
        )

    def inline(self, formula: str) -> str:
        return formula.replace(" ", _GLUE)

    def words(self, text: str) -> str:
        """Prose inside a formula."""
        return text

    def code(self, text: str) -> str:
        return self.inline(text)

    def display(self, lines: Sequence[Line]) -> str:
        indent, rows = max(len(line.left) for line in lines), []
        if indent + max(len(line.right) for line in lines) > _WIDTH - 5 and not any(
            x.left for x in lines[1:]
        ):
            rows, indent, lines = [f"  {lines[0].left}"], 0, [x._replace(left="") for x in lines]
        starts = [f"  {line.left:>{indent}} {line.sign} {line.right}" for line in lines]
        column = max(
            (
                len(x)
                for x, line in zip(starts, lines, strict=True)
                if len(x + line.note) + 4 <= _WIDTH
            ),
            default=0,
        )
        for start, line in zip(starts, lines, strict=True):
            fits = max(column, len(start)) + 4 + len(line.note) <= _WIDTH or not line.note
            rows.append(
                f"{start:<{column}}    {line.note}".rstrip()
                if fits
                else f"{start}\n{'':{indent + 9}}{line.note}"
            )
        return "\n".join(rows)

    def write(self) -> str:
        sections = [self.model(), self.joint(), self.counts(), self.collapsed_joint()]
        sections += map(self.conditional, self.collapsed.conditionals.values())
        return "\n\n".join(paragraph for section in sections for paragraph in section)

    def _site(self, name: str) -> str:
        return self.show.name(self.names.of_site(name))

    def _law(self, site: Site, lead: str = "") -> tuple[str, str]:
        dotted = {site.outcome: Expr("all")} if site.outcome else {}
        value, *arguments = (
            self.show(ex.substitute(x, dotted)) for x in (site.value, *site.arguments.values())
        )
        if site.law == "Unit":
            return self._site(site.name), self.show(ex.call("exp", site.arguments["log_factor"]))
        labels = [self.words("logits ") * (key == "logits") for key in site.arguments]
        inside = lead.format(value) + ", ".join(map(str.__add__, labels, arguments))
        return value, self.show.forms["call"].format(
            "".join(filter(str.isalnum, spelled(site.law.rpartition(".")[2]))), inside
        )

    def _for_each(self, indices: Sequence[Expr], condition: Expr) -> str:
        each = [self.words("for each "), self.show.listed(indices)] * bool(indices)
        return "".join(
            each
            + [self.words(" with " if each else "if "), self.show(condition)] * (condition != TRUE)
        )

    def model(self) -> Iterator[str]:
        sites = self.collapsed.sites
        yield self.heading("The model")
        yield self.display(
            [
                Line(
                    value,
                    self.signs["=" if x.law == "Unit" else "~"],
                    law,
                    self._for_each(x.indices, x.mask),
                )
                for x in sites
                for value, law in [self._law(x)]
            ]
        )
        parts = [
            part
            for site in sites
            for whole in (site, site.indices, site.outcome or ())
            for x in whole
            for part in x
        ]
        indices = dict.fromkeys(part for part in parts if part.op == "index")
        ranges = ", ".join(self.inline(self.show(Expr("<", (x, x.args[0])))) for x in indices)
        sentences = [f"Indices count from 0, with {ranges}."] * bool(indices)
        known = dict.fromkeys(
            part.owner for part in parts if part.op == "data" and part.owner.origin != "argument"
        )
        with blaming(sites[0].name):
            meanings = {
                self.names.of(x): self._meaning(x)
                for x in known
                if not x.is_constant or np.size(x.value) <= _MOST_LISTED
            }
            assumed = [
                self.code(code_of(x, self.names)) for x in self.collapsed.declaration.assumed
            ]
        if defined := [
            f"{self.inline(self.show.name(name))} is {self.code(code)}"
            for name, code in meanings.items()
            if code != name
        ]:
            sentences.append(f"Here {', '.join(defined)}.")
        if assumed:
            sentences.append(
                "The model's code chose its course by its arguments, so all this holds if "
                f"{' and '.join(assumed)}."
            )
        yield self.paragraph(" ".join(sentences))

    def _meaning(self, known: Known) -> str:
        is_recast = known.template.startswith("np.asarray") and known.label
        source = known.operands[0] if is_recast else known
        return self.names.of(source) if source.origin == "argument" else code_of(source, self.names)

    def _product(self, left: str, sign: str, rows: Iterable[tuple[str, str]]) -> str:
        lines = [
            Line(left * (not n), self.signs["×" if n else sign], *row) for n, row in enumerate(rows)
        ]
        return self.display(lines or [Line(left, self.signs[sign], "1")])

    def _probability(self, sites: Iterable[Site]) -> str:
        return f"p({', '.join(self._site(site.name) for site in sites if site.law != 'Unit')})"

    def joint(self) -> Iterator[str]:
        rows = []
        for site in self.collapsed.sites:
            density = Expr("written", (), self._law(site, "{}; ")[1])
            if site.law == "Categorical" and "probs" in site.arguments and site.outcome:
                density = ex.substitute(
                    site.arguments["probs"], {site.outcome: ex.whole(site.value)}
                )
            rows.append((self.show(ex.over("product", density, site.mask, *site.indices)), ""))
        yield self.heading("The joint")
        yield self._product(self._probability(self.collapsed.sites), "=", rows)

    def _definitions(self, table: Table, change: Sequence[Expr] = ()) -> Iterator[str]:
        for n, cell in enumerate(table.at(*table.axes)):
            terms = [self._tally(table, draws, n, change) for draws in table.draws]
            yield f"{self.inline(self.show(cell))} is {', plus '.join(terms) or '0'}."

    def _tally(self, table: Table, draws: Draws, statistic: int, avoid: Sequence[Expr]) -> str:
        draws = draws.renamed(self.names.apart(draws.indices, [*table.axes, *avoid]))
        condition = ex.all_of(draws.guard, *map(ex.equal, draws.cell, table.axes))
        solved = {
            x: y
            for x, y in solve(condition, draws.indices)[0].items()
            if y in table.axes and x.args == y.args
        }
        condition, amount = (
            ex.substitute(x, solved) for x in (condition, draws.amounts[statistic])
        )
        indices = [x for x in draws.indices if x not in solved]
        site, each = self.inline(self._site(draws.site)), self.inline(self.show.listed(indices))
        clause = f" {'with' if indices else 'if'} {self.inline(self.show(condition))}" * (
            condition != TRUE
        )
        if not indices:
            return f"{self.inline(self.show(amount))}{clause}, from the draw of {site}"
        if amount == ONE:
            return f"the number of draws of {site}, one for each {each}{clause}"
        term = self.inline(self.show(amount))
        return f"the sum of {term} over the draws of {site}, for each {each}{clause}"

    def counts(self) -> Iterator[str]:
        if self.collapsed.tables:
            yield self.heading("The counts")
            yield from (
                self.paragraph(x)
                for table in self.collapsed.tables
                for x in self._definitions(table)
            )
            rising = self.show(Expr("rising", tuple(Expr("written", (), x) for x in "xn")))
            product = self.inline("x (x + 1) " + self.show.forms["dots"] + " (x + n - 1)")
            if any(ex.mentions(factor.value, "rising") for factor in self.collapsed.joint):
                yield self.paragraph(
                    f"A dot sums over its place. {self.inline(rising)} is the rising factorial "
                    f"{product}."
                )

    def _rows(self, factors: Iterable[Factor]) -> Iterator[tuple[str, str]]:
        for name, value, guard in factors:
            source = ", ".join(
                map(self._site, name.split(", ") if not self.names.has_site(name) else [name])
            )
            condition = [self.words(", only if "), self.show(guard)] * (guard != TRUE)
            yield self.show.factor(value), "".join([self.words("from "), source, *condition])

    def collapsed_joint(self) -> Iterator[str]:
        sites = [x for x in self.collapsed.sites if not x.variable or x.variable.width]
        yield self.heading("The collapsed joint")
        yield self.paragraph(
            "Each row of each parameter is integrated out against its prior, which leaves:"
        )
        yield self._product(self._probability(sites), "∝", self._rows(self.collapsed.joint))

    def conditional(self, conditional: Conditional) -> Iterator[str]:
        yield self.heading(
            "The conditional of "
            f"{', '.join(self.inline(self._site(x.name)) for x in conditional.sites)}"
        )
        yield from self.factors(conditional, conditional.factors)

    def factors(
        self, conditional: Conditional, factors: list[Factor], left: str = ""
    ) -> Iterator[str]:
        """Some factors of a conditional, and what their letters mean."""
        change, parts = conditional.change, [part for factor in factors for part in factor.value]
        read = {part.owner[0].of or part.owner[0] for part in parts if part.op == "count"}
        variables = self.inline(self.show.listed(site.value for site in conditional.sites))
        own = [
            x
            for table in conditional.counted
            if table in read
            for draws in table.draws
            for x in change.touched(draws)
        ]
        left_out = "; ".join(dict.fromkeys(map(self._which, own)))
        sentences = [
            f"The counts now leave out the draws that involve {variables}. Those are {left_out}."
        ] * bool(own)
        for table in (x for x in conditional.added if x in read):
            sentences += self._definitions(table, change.own)
        added = [x for table in conditional.added if table in read for x in table.draws]
        inner = [*parts, *(part for draws in added for whole in draws.parts for part in whole)]
        if any(part.op == "changed" for part in inner):
            sentences.append(
                f"Wherever an index reaches {variables}, take the value being weighed."
            )
        yield from [self.paragraph(" ".join(sentences))] * bool(sentences)
        definitions = []
        for expr, letter in conditional.letters.items():
            if expr in parts:
                definitions.append(Line(self.show.name(letter), "=", self.show(expr)))
                self.show.letters[expr] = letter
        if definitions:
            yield self.display(definitions)
        chosen = zip(conditional.sites, change.choices.items(), strict=True)
        values = (Expr("==", (site.value, choice + x.low)) for site, (x, choice) in chosen)
        whole = f"p({self.show.listed(values)} {self.signs['|']} {self.words('the rest')})"
        yield self._product(left or whole, "∝", self._rows(factors))
        self.show.letters.clear()

    def tables_of(self, conditional: Conditional, factors: list[Factor]) -> Iterator[str]:
        """What the tables in these factors count, for a reader who has not seen the rest."""
        read = {
            x.owner[0].of or x.owner[0]
            for factor in factors
            for x in factor.value
            if x.op == "count"
        }
        sentences = [
            x for table in conditional.counted if table in read for x in self._definitions(table)
        ]
        yield from [self.paragraph(" ".join(sentences))] * bool(sentences)

    def _which(self, draws: Draws) -> str:
        element = self.inline(
            self.show.element(self.names.of_site(draws.site), map(self.show, draws.place))
        )
        scope = self._for_each(draws.indices, draws.guard)
        return f"{element} {self.inline(scope)}" if scope else element


class MarkdownWriter(PlainWriter):
    printer = Latex
    signs = {"~": r"\sim", "=": "=", "∝": r"\propto", "×": r"\times", "|": r"\mid"}

    def heading(self, text: str) -> str:
        return f"#### {text}"

    def paragraph(self, text: str) -> str:
        return text

    def inline(self, formula: str) -> str:
        return f"${formula.strip()}$"

    def words(self, text: str) -> str:
        return rf"\text{{{text}}}"

    def code(self, text: str) -> str:
        return f"`{text.replace('`', chr(39))}`"

    def aligned(self, lines: Sequence[Line]) -> str:
        rows = (rf"{x.left} &{x.sign} {x.right} && {x.note}" for x in lines)
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def display(self, lines: Sequence[Line]) -> str:
        return f"$$\n{self.aligned(lines)}\n$$"


class LatexWriter(MarkdownWriter):
    def heading(self, text: str) -> str:
        return rf"\subsection*{{{text}}}"

    def code(self, text: str) -> str:
        escaped = (
            x if x.isalnum() or x in " ()[],.+*/:=" else rf"\symbol{{{ord(x)}}}"
            for x in spelled(text)
        )
        return rf"\texttt{{{''.join(escaped)}}}"

    def display(self, lines: Sequence[Line]) -> str:
        return f"\\[\\fit{{{self.aligned(lines)}}}\\]"

    def write(self) -> str:
        return f"{_PREAMBLE}\n\n{super().write()}\n\n\\end{{document}}\n"
