"""The arithmetic in a declared rule, as a sum of products of columns. Nothing in it is ever evaluated as code."""

import ast
import math

type Product = tuple[tuple[str, float], ...]  # names and their powers; empty for the constant
type Sum = dict[Product, float]

_MOST_POWER = 16


class UnsupportedError(Exception):
    """A form that no kind of rule has."""


def expanded(node: ast.expr) -> Sum:
    match node:
        case ast.Constant(value=int() | float() as value):
            return _scaled({(): 1.0}, float(value))
        case ast.Name(id=name):
            return {((name, 1.0),): 1.0}
        case ast.Call(func=ast.Name(id="sqrt"), args=[inner], keywords=[]):
            return _raised(expanded(inner), 0.5)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _scaled(expanded(operand), -1.0 if isinstance(sign, ast.USub) else 1.0)
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            parts = []
            while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):  # a sum may be very long
                parts.append(_scaled(expanded(node.right), -1.0 if isinstance(node.op, ast.Sub) else 1.0))
                node = node.left
            return added(expanded(node), *reversed(parts))
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _multiplied(expanded(left), expanded(right))
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            return _multiplied(expanded(left), _raised(expanded(right), -1.0))
        case ast.BinOp(left=left, op=ast.Pow(), right=right) if (power := expanded(right)).keys() == {()}:
            return _raised(expanded(left), power[()])
    raise UnsupportedError


def added(*sums: Sum) -> Sum:
    total: Sum = {}
    for part in sums:
        for product, factor in part.items():
            total[product] = total.get(product, 0.0) + factor
    return _scaled(total, 1.0)


def difference(left: Sum, right: Sum) -> Sum:
    return added(left, _scaled(right, -1.0))


def _scaled(terms: Sum, by: float) -> Sum:
    if not all(math.isfinite(factor * by) for factor in terms.values()):
        raise UnsupportedError
    return {product: factor * by for product, factor in terms.items() if factor * by}


def _multiplied(left: Sum, right: Sum) -> Sum:
    if len(left) > 1 and len(right) > 1:
        raise UnsupportedError
    return added(*({_joined(a, b): x * y} for a, x in left.items() for b, y in right.items()))


def _joined(first: Product, second: Product) -> Product:
    powers = dict(first)
    for name, power in second:
        powers[name] = powers.get(name, 0.0) + power
    return tuple((name, power) for name, power in powers.items() if power)


def _raised(terms: Sum, power: float) -> Sum:
    if len(terms) != 1 or abs(power) > _MOST_POWER:
        raise UnsupportedError
    ((product, factor),) = terms.items()
    if factor < 0 and power % 1:
        raise UnsupportedError
    return {tuple((name, own * power) for name, own in product): 1 / factor if power == -1 else factor**power}
