"""The missing cells of nullable columns.

A missing cell is null, and so is what is computed from it. It also has a validity mask, so reductions skip it as they
skip padding. The operations here can give a value in spite of a missing operand, as in pandas' nullable types and SQL.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from triplemint.online.frontend.masks import all_of, broadcast, integer, new_mask, record, with_masks
from triplemint.online.frontend.trace import Traced, ValidityMask
from triplemint.online.io.shapes import padded_shape

# Applies an operation, with the rules for padding, to operands that have no masks for missing cells.
Apply = Callable[..., Traced]


def masks_of(x: Traced) -> list[ValidityMask]:
    return [mask for mask in x.masks if mask.is_missing]


def ignored(x: Traced) -> Traced:
    """Return x without its masks for missing cells."""
    return Traced(x.trace, x.number, tuple(mask for mask in x.masks if not mask.is_missing), x.validity)


def as_null(x: Traced) -> Traced:
    """Return x with a plain null in each missing cell, which no reduction skips."""
    if not masks_of(x):
        return x
    return with_masks(record("defined_if", x, _bits(x)), _padding_of(x))


def marked(x: Traced, bits: Traced) -> Traced:
    """Return x with its cells missing where the bits, which broadcast to it, are 0."""
    mask = replace(new_mask(bits, bits.dimensions), kind="missing")
    return with_masks(record("defined_if", x, bits), [*_padding_of(x), mask])


def present(x: Traced) -> Traced:
    """Return bits of x's shape, and with its padding, that are 0 in its missing cells."""
    return with_masks(broadcast(_bits(x), x.dimensions), _padding_of(x))


def known(x: Traced) -> Traced:
    """Return the bits of `present`, but null where x is null although it is not missing."""
    bits, value = present(x), x.trace.value(x.number)
    if value.undefined is None or value.modular:
        return bits
    # This costs nothing, as it holds for any number that x can be. But it keeps the nulls.
    is_number = record("lt", x, integer(x.trace, 2 * math.ceil(value.magnitude) + 1))
    return with_masks(record("and", bits, is_number), bits.masks)


def _padding_of(x: Traced) -> list[ValidityMask]:
    return [replace(mask, zeroed=False) for mask in x.masks if not mask.is_missing]


def _bits(x: Traced) -> Traced:
    return all_of(x.trace, masks_of(x)) if masks_of(x) else integer(x.trace, 1)


def _where(apply: Apply, _: str, condition: Traced, a: Traced, b: Traced) -> Traced:
    chosen = record("where", condition, _bits(a), _bits(b))
    return marked(apply(*map(ignored, (condition, a, b))), record("and", _bits(condition), chosen))


def _logic(apply: Apply, op: str, a: Traced, b: Traced) -> Traced:
    """A 0 decides an AND, and a 1 decides an OR, whatever the other operand is."""
    neutral = integer(a.trace, int(op == "and"))
    result = apply(*(with_masks(record("where", _bits(x), x, neutral), _padding_of(x)) for x in (a, b)))
    decided = record("not", result) if op == "and" else result
    known = record("where", record("and", _bits(a), _bits(b)), integer(a.trace, 1), decided)
    return marked(result, known)


def _concatenate(apply: Apply, op: str, *parts: Traced) -> Traced:
    bits = record(op, *(broadcast(_bits(part), part.dimensions) for part in parts))
    return marked(apply(*map(ignored, parts)), bits)


def as_factor(x: Traced) -> Traced:
    """Prepare an operand of `@`. A vector's missing rows are skipped. A matrix with gaps gives null, as in pandas."""
    has_gaps = any(min(padded_shape(mask.shape, 2)) > 1 for mask in masks_of(x))
    return as_null(x) if has_gaps else x


RULES: dict[str, Callable[..., Traced]] = {"where": _where, "and": _logic, "or": _logic, "concatenate": _concatenate}
