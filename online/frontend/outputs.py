"""Record what `p.output` reveals: an array, an object, or records."""

from collections.abc import Mapping, Sequence
from typing import Any

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.frontend import padding
from triplemint.online.frontend.operands import traced
from triplemint.online.frontend.trace import Trace


def record_output(trace: Trace, name: str, to_fields: Mapping[str, Any], value: Any) -> None:
    """Record an array, or a named tuple or dict of arrays. `to_fields` has the operation's "to", or is empty."""
    if (fields := _fields_of(value)) is None:
        trace.record("output", name=name, args=[_without_padding(trace, value)], **to_fields)
        return
    if not fields:
        raise InvalidInput(f"output {quoted(name)} has no fields.", hint="give it at least one.")
    for field, member in fields.items():
        if _fields_of(member) is not None:
            detail = f"the field {quoted(field)} of output {quoted(name)} has fields of its own."
            raise InvalidInput(detail, hint="pass it to p.output by itself.")
    args = [_without_padding(trace, member) for member in fields.values()]
    rule = {"pvalue": value.pvalue_rule} if hasattr(value, "pvalue_rule") else {}
    trace.record("output_object", name=name, args=args, fields=list(fields), **rule, **to_fields)


def record_records(
    trace: Trace,
    name: str,
    to_fields: Mapping[str, Any],
    columns: Mapping[str, tuple[int, Sequence[str | int] | None]],
    count: int | None,
) -> None:
    """Record a table. Each column is the number of an operation, with the labels if it holds positions among them.

    Operation `count` gives how many leading rows are real. The other rows are opened too, so the caller must zero them.
    """
    listed = [{"name": key} | ({"labels": list(labels)} if labels else {}) for key, (_, labels) in columns.items()]
    args = [number for number, _ in columns.values()]
    operands = {"args": args} if count is None else {"args": [*args, count], "counted": True}
    trace.record("output_records", name=name, **operands, columns=listed, **to_fields)


def require_array(value: Any) -> None:
    """Refuse an object where only an array will do. A named tuple whose fields have one shape is stacked."""
    fields = _fields_of(value) or {}
    if isinstance(value, Mapping) or len({getattr(member, "shape", ()) for member in fields.values()}) > 1:
        raise InvalidInput(
            "a value with several fields cannot be stored, or opened in a live session.",
            hint="pass each field by itself, as in s.open(fit.coef, fit.stderr).",
        )


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return value if isinstance(value, Mapping) else None


def _without_padding(trace: Trace, value: Any) -> int:
    return padding.revealed(traced(trace, value)).number
