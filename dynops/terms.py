"""The terms from which `dynops.library(...).require` makes conditions on a call.

Combine them with Python's comparisons, `+ - * // %`, `&`, `|`, indexes and slices. A term prints as its meaning:

>>> (terms.rank("x") == 2) & (terms.dim("x", 1) >= terms.attr("k"))
<the rank of 'x' is 2 and dim 1 of 'x' is at least 'k'>

A term means the same eagerly and in a graph. What is unknown while tracing is checked when the graph runs.

- A comparison must hold for every element. Its sides broadcast as in NumPy, and `|` goes element by element.
- A term that names a list input stands for each tensor of the list.
- Some comparisons cannot be worked out for a call: they read a dim or an element that is not there, divide by zero,
  have sides that do not broadcast, or need an order that the dtype lacks. Such a comparison counts as true, so require
  the rank too. In the condition of `when` it counts as false. The other side of `&` is checked either way.
- Integers of all dtypes never wrap around. They are exact up to 2**100.
- A float constant is rounded to the precision of the input or attr beside it, so `values("x") <= 0.1` holds for
  float32's 0.1. Arithmetic on floats is done in float64.
- Strings and dtypes can only be compared with `==`, `!=` and `among`. In a shape attr, an unknown size is -1.
"""

import functools as _functools
from typing import Any as _Any
from typing import cast as _cast

from dynops._core._tf import F as _F
from dynops._repairs.terms import vocabulary as _vocabulary
from dynops._repairs.terms.term import Term as _Term

__all__ = [
    "among",
    "ascending",
    "attr",
    "column",
    "dim",
    "each",
    "least",
    "length",
    "most",
    "product",
    "rank",
    "row_major",
    "same",
    "shape",
    "size",
    "total",
    "values",
    "when",
]


def _counted(function: _F) -> _F:
    """Makes a wrong number of operands one of dynops' own errors."""

    @_functools.wraps(function)
    def term(*operands: _Any, **named: _Any) -> _Any:
        if len(operands) + len(named) != function.__code__.co_argcount:
            getattr(_vocabulary, function.__name__)(*operands, *named.values())  # which refuses them
        return function(*operands, **named)

    return _cast(_F, term)


@_counted
def rank(input: str) -> _Term:
    """The rank of an input: how many dims it has.

    Args:
        input: the name of an input. For a resource input, the term is about its variable.

    >>> terms.rank("x") == 2
    <the rank of 'x' is 2>
    """
    return _vocabulary.rank(input)


@_counted
def size(input: str) -> _Term:
    """The number of elements in an input.

    Args:
        input: the name of an input. For a resource input, the term is about its variable.

    >>> terms.size("x") > 0
    <the size of 'x' is more than 0>
    """
    return _vocabulary.size(input)


@_counted
def shape(input: str) -> _Term:
    """The shape of an input, as a vector of its dims.

    Args:
        input: the name of an input. For a resource input, the term is about its variable.

    >>> terms.shape("x")[:2] > 0
    <the shape of 'x'[:2] is more than 0>
    """
    return _vocabulary.shape(input)


@_counted
def dim(input: str, axis: int | _Term) -> _Term:
    """The size of an input along one axis.

    Args:
        input: the name of an input. For a resource input, the term is about its variable.
        axis: an int or a term. A negative one counts from the end.

    >>> terms.dim("a", 1) == terms.dim("b", 0)
    <dim 1 of 'a' is dim 0 of 'b'>
    """
    return _vocabulary.dim(input, axis)


@_counted
def values(input: str) -> _Term:
    """The numbers in an input. Reading them costs a pass over them on each call, and a copy if they are on a GPU.

    Args:
        input: the name of an input.

    >>> terms.values("ids") < terms.dim("table", 0)
    <'ids' is less than dim 0 of 'table'>
    """
    return _vocabulary.values(input)


@_counted
def attr(name: str) -> _Term:
    """The value of an attr. That of a list attr or a shape attr is a vector.

    Args:
        name: the attr's name.

    >>> terms.attr("window") <= terms.size("x")
    <'window' is at most the size of 'x'>
    """
    return _vocabulary.attr(name)


@_counted
def length(name: str) -> _Term:
    """The number of items in a list attr or a list input.

    Args:
        name: the name of the attr or the input.

    >>> terms.length("strides") == 4
    <the length of 'strides' is 4>
    """
    return _vocabulary.length(name)


@_counted
def each(name: str) -> _Term:
    """For each tensor of a list input, the entry of a list attr at the same position.

    Args:
        name: the list attr's name. The requirement must also name a list input.

    >>> terms.size("columns") == terms.each("widths")
    <the size of 'columns' is its entry of 'widths'>
    """
    return _vocabulary.each(name)


@_counted
def least(term: _Term) -> _Term:
    """The smallest element of a term.

    Args:
        term: a term with several elements, such as `values("x")`.

    >>> terms.least(terms.values("ids")) >= 0
    <the smallest of 'ids' is at least 0>
    """
    return _vocabulary.least(term)


@_counted
def most(term: _Term) -> _Term:
    """The largest element of a term.

    Args:
        term: a term with several elements, such as `values("x")`.

    >>> terms.most(terms.values("ids")) < 100
    <the largest of 'ids' is less than 100>
    """
    return _vocabulary.most(term)


@_counted
def total(term: _Term) -> _Term:
    """The sum of a term's elements.

    Args:
        term: a term with several elements, such as `values("x")`.

    >>> terms.total(terms.values("sizes")) == terms.size("x")
    <the sum of 'sizes' is the size of 'x'>
    """
    return _vocabulary.total(term)


@_counted
def product(term: _Term) -> _Term:
    """The product of a term's elements.

    Args:
        term: a term with several elements, such as `values("x")`.

    >>> terms.product(terms.values("dims")) == terms.size("x")
    <the product of 'dims' is the size of 'x'>
    """
    return _vocabulary.product(term)


@_counted
def column(matrix: _Term, index: int | _Term) -> _Term:
    """One column of a matrix.

    Args:
        matrix: a term of rank 2, such as `values("indices")`.
        index: which column, from 0.

    >>> terms.column(terms.values("indices"), 0) < terms.dim("x", 0)
    <column 0 of 'indices' is less than dim 0 of 'x'>
    """
    return _vocabulary.column(matrix, index)


@_counted
def same(first: _Any, second: _Any) -> _Term:
    """The condition that two terms agree in shape and in every element. Unlike `==`, it does not broadcast.

    Args:
        first: a term or a list.
        second: another one.

    >>> terms.same(terms.shape("x"), terms.shape("y"))
    <the shape of 'x' is the shape of 'y'>
    """
    return _vocabulary.same(first, second)


@_counted
def among(items: _Any, value: _Any) -> _Term:
    """The condition that a value is one of some items.

    Args:
        items: a term with several elements, such as a list attr.
        value: a term or a plain value. If it has several elements, each must be among the items.

    >>> terms.among(terms.attr("sizes"), terms.dim("x", 0))
    <dim 0 of 'x' is among 'sizes'>
    """
    return _vocabulary.among(items, value)


@_counted
def ascending(term: _Term) -> _Term:
    """The condition that a term's elements are sorted. Neighbours may be equal.

    Args:
        term: a term with several elements, such as `values("x")`.

    >>> terms.ascending(terms.values("boundaries"))
    <'boundaries' is in ascending order>
    """
    return _vocabulary.ascending(term)


@_counted
def row_major(matrix: _Term) -> _Term:
    """The condition that the rows of a matrix are sorted, as a sparse tensor's indices are. Neighbours may be equal.

    Args:
        matrix: a term of rank 2, such as `values("indices")`.

    >>> terms.row_major(terms.values("indices"))
    <'indices' is in row-major order>
    """
    return _vocabulary.row_major(matrix)


@_counted
def when(condition: _Term, demand: _Term) -> _Term:
    """A demand that counts only for the calls that meet a condition.

    Args:
        condition: a comparison, or several that are joined by `&` and `|`.
        demand: another one, which those calls must meet.

    >>> terms.when(terms.attr("mode") == "pairs", terms.size("x") % 2 == 0)
    <if 'mode' is 'pairs', the size of 'x' % 2 is 0>
    """
    return _vocabulary.when(condition, demand)
