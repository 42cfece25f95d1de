"""Write an expression as plain text, as LaTeX or as Python. They differ only in spelling."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from . import expressions as ex
from .expressions import ONE, TRUE, ZERO, Expr
from .names import Names

# How tightly each operation binds. Any other is an atom.
_CHOICE, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _POWER, _ATOM = range(9)
_LEVELS = {"where": _CHOICE, "or": _OR, "and": _AND, "not": _NOT, "==": _COMPARE, "<": _COMPARE}
_LEVELS |= dict.fromkeys(("+", "-"), _SUM) | dict.fromkeys(("*", "/", "//", "%"), _PRODUCT)
_LEVELS |= dict.fromkeys(("**", "rising"), _POWER)
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega"


class Text:
    """As one would type it in a message."""

    forms = {
        **{"+": "{} + {}", "-": "{} - {}", "*": "{} · {}", "/": "{} / {}", "//": "{} // {}", "%": "{} mod {}"},
        **{"**": "{}^{}", "rising": "{}^({})", "==": "{} = {}", "!=": "{} ≠ {}", "<": "{} < {}", ">=": "{} ≥ {}"},
        **{"and": "{} and {}", "or": "{} or {}", "not": "not {}", "where": "{1} if {0} else {2}"},
        **{"indicator": "1({})", "int": "floor({})", "gamma": "Γ({})", "pi": "π", "group": "({})"},
        **{"normal": "Normal({}; {}, {})", "student": "Student({}; {}, {}, {})", "all": "·"},
        **{"sum": "Σ_{}{}", "product": "Π_{}{}", "range": "{} ", "restricted": "({}: {}) "},
        **{"det": "det[{0}]", "quadratic": "[{1}]' [{0}]^-1 [{1}]", "call": "{}({})", "element": "{}[{}]"},
    }  # fmt: skip

    def __init__(self, names: Names, letters: Mapping[Expr, str] | None = None) -> None:
        self.names, self.letters = names, dict(letters or {})

    def __call__(self, expr: Expr, least: int = _CHOICE) -> str:
        """In brackets, if it binds less tightly than `least`."""
        if expr in self.letters:
            return self.name(self.letters[expr])
        text = self.spell(expr)
        return self.forms["group"].format(text) if self.level(expr) < least else text

    def level(self, expr: Expr) -> int:
        if expr.op == "number":
            return _SUM if expr.owner < 0 else _ATOM
        return _SUM if expr.op in ex.BINDERS and self.is_prose else _LEVELS.get(expr.op, _ATOM)

    is_prose = True

    def name(self, name: str) -> str:
        return name

    def listed(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self, exprs))

    def element(self, name: str, indices: Iterable[str]) -> str:
        inside = ", ".join(indices)
        return self.forms["element"].format(self.name(name), inside) if inside else self.name(name)

    def number(self, value: float) -> str:
        return f"{value:.10g}"

    def count(self, expr: Expr) -> str:
        table, statistic = expr.owner
        return self.element(table.names[statistic], [*map(self, expr.args), *[self.forms["all"]] * bool(table.of)])

    def binder(self, expr: Expr) -> str:
        term, condition, *indices = expr.args
        scope = self.forms["range" if condition == TRUE else "restricted"]
        return self.forms[expr.op].format(scope.format(",".join(map(self, indices)), self(condition)), self(term, _PRODUCT))

    def product(self, expr: Expr) -> str:
        above, below = ex.fraction(expr)

        def side(factors: list[Expr], is_last: bool = True) -> str:
            # A big product reaches to the right, so the last needs no brackets.
            least = [_SUM if is_last and x is factors[-1] and x.op == "product" else _PRODUCT + 1 for x in factors]
            return self.joined("*", map(self, factors or [ONE], least or [0]))

        if not below:
            return side(above)
        return self.forms["/"].format(side(above, False), side(below, False) if len(below) == 1 else f"({side(below)})")

    def joined(self, op: str, texts: Iterable[str]) -> str:
        return self.forms[op].format("", "").join(texts)

    def spell(self, expr: Expr) -> str:
        op, args, forms, level = expr.op, expr.args, self.forms, self.level(expr)
        match op:
            case "number":
                return self.number(expr.owner)
            case "truth":
                return str(expr.owner)
            case "index":
                return self.name(expr.owner)
            case "data" | "latent" | "parameter":
                return self.element(self.names.of(expr.owner), map(self, args))
            case "count":
                return self.count(expr)
            case "changed":
                return self(args[0])
            case "sum" | "product":
                return self.binder(expr)
            case "*" | "/":
                return self.product(expr)
            case "+" if args[1].op == "number" and args[1].owner < 0:
                return forms["-"].format(self(args[0], _SUM), self.number(-args[1].owner))
            case "-" if args[0] == ZERO:
                return f"-{self(args[1], _PRODUCT)}"
            case "not" if args[0].op in ("==", "<"):
                return forms["!=" if args[0].op == "==" else ">="].format(*(self(x, _SUM) for x in args[0].args))
            case "and":
                return self.joined(op, (self.joined("==", (self(x, _SUM) for x in chain)) if len(chain) > 1 else self(chain[0], level) for chain in _chains(args)))
            case "or":
                return self.joined(op, (self(x, level) for x in args))
            case "**" | "rising":
                return self.raised(op, *args)
            case "where":
                return forms[op].format(self(args[0], _OR), self(args[1], _OR), self(args[2]))
            case "not":
                return forms[op].format(self(args[0], level))
        if op in _LEVELS:
            return forms[op].format(self(args[0], level + (level == _COMPARE)), self(args[1], level + (op != "+")))
        if op in forms:
            return forms[op].format(*map(self, args))
        return forms["call"].format(op, self.listed(args))

    def raised(self, op: str, base: Expr, exponent: Expr) -> str:
        text = self(exponent)
        if op == "**" and self.level(exponent) < _ATOM:  # Round brackets would make it rise.
            text = f"{{{text}}}" if self.is_prose else f"({text})"
        return self.forms[op].format(self(base, _ATOM), text)


class Latex(Text):
    forms = Text.forms | {
        **{"*": r"{}\,{}", "//": r"\lfloor {} / {} \rfloor", "%": r"{} \bmod {}", "**": "{}^{{{}}}"},
        **{"rising": r"{}^{{({})}}", "!=": r"{} \neq {}", ">=": r"{} \geq {}", "not": r"\text{{not }} {}"},
        **{"and": r"{} \text{{ and }} {}", "or": r"{} \text{{ or }} {}", "group": r"\left({}\right)"},
        **{"where": r"{1} \text{{ if }} {0} \text{{, else }} {2}", "indicator": r"\mathbf{{1}}({})"},
        **{"int": r"\lfloor {} \rfloor", "gamma": r"\Gamma({})", "pi": r"\pi", "all": r"\cdot"},
        **{"normal": r"\mathrm{{Normal}}\left({};\ {},\ {}\right)", "sqrt": r"\sqrt{{{}}}"},
        **{"student": r"\mathrm{{Student}}\left({};\ {},\ {},\ {}\right)", "abs": r"\left|{}\right|"},
        **{"sum": r"\sum_{{{}}} {}", "product": r"\prod_{{{}}} {}", "range": "{}", "restricted": r"{}\,:\,{}"},
        **{"det": r"\det\left[{0}\right]", "call": r"\mathrm{{{}}}\left({}\right)", "element": "{}_{{{}}}"},
        "quadratic": r"\left[{1}\right]^\top \left[{0}\right]^{{-1}} \left[{1}\right]",
    }  # fmt: skip

    def name(self, name: str) -> str:
        head, tail = re.fullmatch(r"([^\W\d_]+?)_?(\d+|(?<=_)\w+)?|(.*)", name).group(1, 2)  # type: ignore[union-attr]
        if not head or len(self._word(head)) > 1 and self._word(head).startswith(r"\math"):
            return self._word(name)
        if not tail:
            return self._word(head)
        is_table = len(head) == 1 and len(tail) > 1 and not tail.isdigit()
        return f"{self._word(head)}^{{{self.name(tail)}}}" if is_table else f"{{{self._word(head)}_{{{self.name(tail)}}}}}"

    def _word(self, word: str) -> str:
        letter = unicodedata.name(word[0], "").lower().replace("lamda", "lambda") if len(word) == 1 else ""
        greek = letter.removeprefix("greek small letter ") if not word.isascii() else word.lower()
        if greek in _GREEK.split() and (word.islower() or not self.names.has(greek)):
            return rf"\{greek} "
        if word.isascii() and (len(word) == 1 or word.isdigit()):
            return word
        return rf"\mathit{{{spelled(word).replace('_', chr(92) + '_')}}}"

    def element(self, name: str, indices: Iterable[str]) -> str:
        return super().element(name, indices).replace("} ^", "}^")

    def number(self, value: float) -> str:
        text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", super().number(value))
        return text.replace("inf", r"\infty")

    def level(self, expr: Expr) -> int:
        is_table = expr.op == "count"  # It has a superscript already.
        return _POWER if is_table or expr.op in ("*", "/") and ex.fraction(expr)[1] else super().level(expr)

    def product(self, expr: Expr) -> str:
        above, below = ex.fraction(expr)
        if not below:
            text = Text.product(self, expr)
            return re.sub(r"\\,(?=\d)", r" \\cdot ", text)
        return rf"\frac{{{self(ex.product_of(above))}}}{{{self(ex.product_of(below))}}}"

    def raised(self, op: str, base: Expr, exponent: Expr) -> str:
        text = self(base, _ATOM)
        return self.forms[op].format(text if text.startswith(r"\left") else f"{{{text}}}", self(exponent))


class Python(Text):
    """With `if` and `and` that look no further than they must, so that indices stay in range."""

    is_prose = False
    forms = Text.forms | {
        **{"*": "{} * {}", "%": "{} % {}", "**": "{} ** {}", "==": "{} == {}", "!=": "{} != {}", ">=": "{} >= {}"},
        **{"indicator": "int({})", "int": "int({})", "pi": "math.pi", "exp": "np.exp({})", "sqrt": "math.sqrt({})"},
        **{"sum": "sum({} {})", "product": "math.prod({} {})", "lgamma": "math.lgamma({})"},
    }  # fmt: skip

    def number(self, value: float) -> str:
        return re.sub("inf|nan", r"math.\g<0>", repr(value))

    def count(self, expr: Expr) -> str:
        table, statistic = expr.owner
        return self.element(table.names[statistic], map(self, expr.args)) + ".sum()" * bool(table.of)

    def loops(self, indices: Iterable[Expr]) -> list[str]:
        return [f"for {self(index)} in range({self(index.args[0])})" for index in indices]

    def binder(self, expr: Expr) -> str:
        term, condition, *indices = expr.args
        clauses = self.loops(indices) + [f"if {self(condition, _OR)}"] * (condition != TRUE)
        return self.forms[expr.op].format(self(term), " ".join(clauses))

    def matrix(self, expr: Expr) -> str:
        matrix, vector, *indices = expr.args
        rows, columns = self.loops(indices)
        arrays = [f"np.array([[{self(matrix)} {columns}] {rows}])", f"np.array([{self(vector)} {rows}])"]
        return f"log_det({arrays[0]})" if expr.op == "log_det" else f"quadratic({', '.join(arrays)})"

    def spell(self, expr: Expr) -> str:
        if expr.op == "changed":
            element, is_same, new = expr.args
            return f"({self(Expr('where', (is_same, new, element)))})"
        return self.matrix(expr) if expr.op in ex.MATRICES else super().spell(expr)


def spelled(text: str) -> str:
    """Plain LaTeX has only ASCII, so any other character goes by its number."""
    return "".join(x if " " <= x <= "~" else f"U+{ord(x):04X}" for x in text)


def _chains(conditions: Iterable[Expr]) -> list[list[Expr]]:
    """a = c and c = b, as a = c = b."""
    chains: list[list[Expr]] = []
    for condition in conditions:
        sides = list(condition.args) if condition.op == "==" else [condition]
        if chains and len(sides) == 2 <= len(chains[-1]) and sides[0] == chains[-1][-1]:
            chains[-1].append(sides[1])
        else:
            chains.append(sides)
    return chains
