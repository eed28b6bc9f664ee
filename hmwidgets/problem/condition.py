"""Conditions that users type, such as ``a + b <= 1``. They are parsed, never run as code."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from hmwidgets.arrays import Floats, Mask
from hmwidgets.errors import InputError, suggestion

_LONGEST = 1000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in ("abs", "exp", "log", "log10", "sqrt")},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
}
_TINY = np.finfo(float).tiny
_EXCESS: dict[type, Callable[..., Any]] = {
    ast.LtE: lambda a, b: a - b,
    ast.GtE: lambda a, b: b - a,
    ast.Lt: lambda a, b: a - b + _TINY,
    ast.Gt: lambda a, b: b - a + _TINY,
    ast.Eq: lambda a, b: 1.0 * (a != b),
    ast.NotEq: lambda a, b: 1.0 * (a == b),
}
_GRAMMAR = "Compare names and numbers with <, <=, >, >=, == or !=, and join with 'and' or 'or'."


@dataclass(frozen=True)
class Condition:
    """A parsed condition. In its tree, the name ``_k`` stands for ``names[k]``."""

    text: str
    names: list[str]
    tree: ast.expr

    @classmethod
    def read(cls, text: str, names: Sequence[str]) -> Condition:
        """Parse a condition on these names, which are written as they are, spaces and all."""
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise InputError(f"A condition is text of at most {_LONGEST} characters.")
        used: list[str] = []
        present = sorted((name for name in names if name in text), key=len, reverse=True)

        def placeholder(found: re.Match[str]) -> str:
            if found[1] is None:
                return {"^": "**", "≤": "<=", "≥": ">="}.get(found[0], found[0])
            used.append(found[1])
            return f"_{len(used) - 1}"

        named = "|".join(map(re.escape, present)) or "(?!)"
        tokens = rf"""`?(?<![\w.])({named})(?!\w)`?|"[^"]*"|'[^']*'|[\^≤≥]"""
        try:
            tree = ast.parse(re.sub(tokens, placeholder, text).strip(), mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise InputError(f"Cannot read the condition {text!r}. {_GRAMMAR}") from None
        known = {f"_{k}" for k in range(len(used))} | {name for name, _ in _FUNCTIONS}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id not in known:
                hint = suggestion(node.id, names)
                raise InputError(f"The condition {text!r} has the unknown name {node.id!r}.{hint}")
        return cls(text, used, tree)

    @property
    def labels(self) -> list[str]:
        """Return the quoted words."""
        constants = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return [value for value in constants if isinstance(value, str)]

    def _value(self, node: ast.expr, columns: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value=str(label)):
                return np.array(label, object)
            case ast.Constant(value=int(number) | float(number)):
                return np.float64(number)
            case ast.Name(id=name) if name.startswith("_"):
                column = np.asarray(columns[self.names[int(name[1:])]])
                return column.astype(float if column.dtype.kind in "iubf" else object)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(operand, columns))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                sides = (np.asarray(self._value(side, columns), float) for side in (left, right))
                return _OPERATORS[type(op)](*sides)
            case ast.Call(ast.Name(id=name), args, []) if (name, len(args)) in _FUNCTIONS:
                return _FUNCTIONS[name, len(args)](*(self._value(a, columns) for a in args))
        raise TypeError(node)

    def _excess(self, node: ast.expr, columns: Mapping[str, Any]) -> Any:
        match node:
            case ast.BoolOp(op, parts):
                join = np.maximum if isinstance(op, ast.And) else np.fmin
                return reduce(join, (self._excess(part, columns) for part in parts))
            case ast.Compare(first, ops, rest):
                sides = [self._value(side, columns) for side in (first, *rest)]
                pairs = zip(ops, sides, sides[1:], strict=False)
                return reduce(np.maximum, (_EXCESS[type(op)](a, b) for op, a, b in pairs))
        raise TypeError(node)

    def excess(self, columns: Any) -> Floats:
        """Return by how much each row of a table breaks the condition: 0 or less where it holds."""
        try:
            with np.errstate(all="ignore"):
                excess = np.asarray(self._excess(self.tree, columns), float)
        except TypeError, ValueError, LookupError, OverflowError, RecursionError:
            raise InputError(f"Cannot work out the condition {self.text!r}. {_GRAMMAR}") from None
        if excess.ndim == 0:
            raise InputError(f"The condition {self.text!r} names nothing that varies.")
        return np.where(np.isnan(excess), np.inf, excess)

    def holds(self, columns: Any) -> Mask:
        """Return which rows of a table meet the condition."""
        return self.excess(columns) <= 0
