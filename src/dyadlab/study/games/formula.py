"""A game's formulas. They are interpreted, never run as code, and their arithmetic is exact."""

import ast
import math
import operator
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import simpleeval

Exact = int | Fraction
LONGEST_FORMULA = 1000

_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Load, ast.Store, ast.Call, ast.IfExp, ast.Subscript),
    *(ast.List, ast.ListComp, ast.GeneratorExp, ast.comprehension),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.cmpop),
)
_PARTIAL = {
    ast.Div,
    ast.FloorDiv,
    ast.Mod,
    ast.Pow,
    ast.Subscript,
    ast.comprehension,
    "log",
    "sqrt",
}
_RETURN = "return_"  # `return` is the usual name of a move, and Python can't parse it as one
_MOST_LOOPS = 3


def exact(number: float | Exact) -> Exact:
    """Return the number as it is written, so that 0.1 + 0.2 ties with 0.3."""
    fraction = Fraction(str(number))
    return fraction.numerator if fraction.denominator == 1 else fraction


class Letter(str):
    """A listed action, which is neither true nor false."""

    def __bool__(self) -> bool:
        raise TypeError("an action is no condition. Compare it, as in `own == A`")


class ActionList(list[Any]):
    """The actions of several seats. Such a list is never empty, so it would always be true."""

    def __bool__(self) -> bool:
        raise TypeError("a list of actions is no condition. Compare one of them, or their sum")


def _kind(value: object) -> str:
    if isinstance(value, str):
        return "a listed action, such as A,"
    return "a list" if isinstance(value, list) else "a number"


def _equal(a: object, b: object) -> bool:
    """Compare, but refuse what could never be equal, since that is a slip."""
    if _kind(a) != _kind(b):
        raise TypeError(f"{_kind(a)} and {_kind(b)} are never equal")
    return a == b


def _count(values: Iterable[object], value: object) -> int:
    return sum(_equal(each, value) for each in values)


def _mean(values: Sequence[Exact]) -> Fraction:
    return Fraction(sum(values), len(values))


def _on_numbers(operation: Callable[[Any, Any], Any], done: str) -> Callable[[Any, Any], Any]:
    """Return the operation, which then refuses anything but numbers."""

    def checked(a: object, b: object) -> Any:
        for value in (a, b):
            if not isinstance(value, Exact):
                raise TypeError(f"only numbers can be {done}, and {_kind(value)} is none")
        return operation(a, b)

    return checked


def _product(a: Exact, b: Exact) -> Exact:
    math.fabs(a * b)  # raises past the largest float
    return a * b


FUNCTIONS: dict[str, Any] = {
    **{function.__name__: function for function in (abs, len, max, min, sum, sorted)},
    "count": _count,
    "mean": _mean,
    "median": lambda values: statistics.median(map(Fraction, values)),
    "floor": math.floor,
    "ceil": math.ceil,
    "round": lambda number: math.floor(number + Fraction(1, 2)),
    "sqrt": lambda number: exact(math.sqrt(number)),
    "log": lambda number: exact(math.log(number)),
    "exp": lambda number: exact(math.exp(number)),
}
_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.Sub: _on_numbers(operator.sub, "subtracted"),
    ast.Mult: _on_numbers(_product, "multiplied"),
    ast.Div: _on_numbers(lambda a, b: Fraction(a) / b, "divided"),
    ast.Pow: _on_numbers(lambda a, b: exact(math.pow(a, b)), "raised to a power"),
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: not _equal(a, b),
    ast.In: lambda value, values: _count(values, value) > 0,
    ast.NotIn: lambda value, values: _count(values, value) == 0,
}


class Formula:
    """Its errors are ValueErrors, whose text quotes the formula."""

    def __init__(self, text: str) -> None:
        self.text, self._tree = text, _parse(text)
        nodes = list(ast.walk(self._tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        self.names = {_as_written(node.id) for node in names if node.id not in bound}
        places = {node.slice for node in nodes if isinstance(node, ast.Subscript)}
        self.constants: set[Any] = {
            node.value for node in nodes if isinstance(node, ast.Constant) and node not in places
        }
        self.reads_positions = any(isinstance(node, ast.Subscript | ast.List) for node in nodes)
        operations = {type(node) for node in nodes} | {getattr(name, "id", "") for name in called}
        self.may_fail = bool(operations & _PARTIAL)  # for some numbers, though it works for others
        self._evaluator = simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(FUNCTIONS))
        self._evaluator.nodes[ast.Constant] = lambda node: _exact_constant(node.value)

    def value(self, names: Mapping[str, Any]) -> Any:
        self._evaluator.names = {**names, _RETURN: names["return"]} if "return" in names else names
        try:
            return self._evaluator.eval(self.text, previously_parsed=self._tree)
        except ZeroDivisionError:
            raise ValueError(f"'{self.text}' divides by zero") from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"'{self.text}' can't be worked out: {error}") from None
        except simpleeval.InvalidExpression as error:
            raise ValueError(f"'{self.text}' is too much work: {error}") from None

    def number(self, names: Mapping[str, Any]) -> Exact:
        value = self.value(names)
        if not isinstance(value, Exact):
            raise ValueError(f"'{self.text}' gives no number")
        return value


formula = cache(Formula)
_exact_constant = cache(exact)


def _as_written(name: str) -> str:
    return "return" if name == _RETURN else name


def _parse(text: str) -> ast.expr:
    """Return a formula's syntax tree. Raises if it holds anything but arithmetic."""
    if len(text) > LONGEST_FORMULA:
        raise ValueError(f"a formula has over {LONGEST_FORMULA:,} characters, the limit")
    plain = " ".join(text.split()).translate(str.maketrans({"−": "-", "×": "*", "^": "**"}))
    try:
        tree = ast.parse(re.sub(r"\breturn\b", _RETURN, plain), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"'{text}' is not a formula") from None
    for node in ast.walk(tree):
        if problem := _forbidden(node):
            raise ValueError(f"'{text}' {problem}")
    if sum(isinstance(node, ast.comprehension) for node in ast.walk(tree)) > _MOST_LOOPS:
        raise ValueError(f"'{text}' has over {_MOST_LOOPS} loops. Name some under `where`")
    return tree


def _forbidden(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in FUNCTIONS:
        return f"calls {ast.unparse(node.func)}. The functions are: {', '.join(FUNCTIONS)}"
    if isinstance(node, ast.Constant):
        is_number = type(node.value) in (int, float) and abs(node.value) < 1e100  # type: ignore
        return None if is_number else f"holds {node.value!r}. Write an action as A, with no quotes"
    if isinstance(node, ast.BoolOp) and {ast.Compare, ast.Constant} <= set(map(type, node.values)):
        return "joins a comparison with a bare number. Compare both, as in `own == 1 or own == 2`"
    if not isinstance(node, _SYNTAX):
        return f"holds {ast.unparse(node) or type(node).__name__}, which a formula can't"
    return None
