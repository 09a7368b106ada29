"""Operations that choose and order a table's rows, and that put tables end to end."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from triplemint.common.errors import InvalidInput, quoted
from triplemint.online.frontend import row_order
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables import origins
from triplemint.online.frontend.tables.categories import relabelled, united
from triplemint.online.frontend.tables.computed import along_rows
from triplemint.online.frontend.tables.frames import Column, Frame, Lazy, filled_with, per_row
from triplemint.online.frontend.tables.origins import Origin, PullBack


def filtered(frame: Frame, bits: Any) -> Frame:
    """Keep the rows whose bit is 1. A missing bit counts as 0."""
    values, present = along_rows(frame, bits)
    if not frame.valid.trace.value(values.number).is_bit:
        raise InvalidInput("a filter takes a bit for each row.", hint="compare first, as in table.filter(table.x > 0).")
    return with_rows(frame, (frame.valid if present is None else frame.valid & present) & values)


def with_rows(frame: Frame, valid: Secret) -> Frame:
    """Keep some of the rows, where they are."""
    return replace(frame, valid=valid, full=False, zeroed=False, gaps=True, hidden=True)


def sorted_by(frame: Frame, names: Sequence[str], ascending: Sequence[bool], *, missing_last: bool = True) -> Frame:
    keys, descending = list[Secret](), list[int]()
    for name, up in zip(names, ascending, strict=True):
        column = frame.column(name)
        key = column.values()
        if column.present is not None:
            descending += [len(keys)] if missing_last else []
            keys.append(column.present())
            # A missing cell may hide a value, which must not show in the order.
            key = key if column.entered else key.apply("where", per_row(column.present(), key), key, 0)
        descending += [] if up else [len(keys)]
        keys.append(key)
    return _rearranged(frame, frame.valid.apply("sort_rows", frame.valid, *keys, descending=descending))


def compacted(frame: Frame) -> Frame:
    """Bring the real rows to the front."""
    if not frame.gaps:
        return frame
    return replace(_rearranged(frame, frame.valid.apply("compact", frame.valid)), joined=frame.joined)


def shuffled(frame: Frame) -> Frame:
    """Bring the real rows to the front, in an order that nobody knows."""
    return _rearranged(frame, frame.valid.apply("compact", frame.valid, shuffle=True))


def head(frame: Frame, count: int) -> Frame:
    if count < 1:
        raise InvalidInput("head takes a positive number of rows.", hint="write, say, table.head(10).")
    frame = compacted(frame)
    if count >= frame.length:
        return frame

    def padded(marks: Secret) -> Secret:
        return marks.apply("concatenate", marks, filled_with(marks, 0, (frame.length - count, marks.dimensions[1])))

    columns, rows = moved(frame, lambda array: array[:count], padded)
    return replace(frame, valid=frame.valid[:count], columns=columns, rows=rows)


def _rearranged(frame: Frame, choice: Secret) -> Frame:
    columns, rows = moved(frame, partial(choice.apply, "gather", choice), partial(choice.apply, "uses", choice))
    return Frame(frame.valid if frame.full else choice, columns, rows, frame.full, order=choice.number)


def moved(frame: Frame, move: PullBack, back: PullBack, *, repeats: bool = False) -> tuple[dict[str, Column], Origin]:
    """Return the columns, and the origin of the rows, after `move` has chosen rows. `back` marks the chosen ones."""
    through = cache(lambda origin: origin.through(back, repeats=repeats))
    columns = {name: column.moved(move, list(map(through, column.origins))) for name, column in frame.columns.items()}
    return columns, through(frame.rows)


def concatenated(frames: Sequence[Frame]) -> Frame:
    """Put tables end to end. Each one's padding stays where it is."""
    first = frames[0]
    for frame in frames:
        for name in sorted(frame.columns.keys() ^ first.columns.keys()):
            hint = 'give all the same columns, with table[["a", "b"]], rename or assign.'
            raise InvalidInput(f"only some of the tables have the column {quoted(name)}.", hint=hint)
    if len(frames) == 1:
        return first

    @cache
    def origin_of(*parts: Origin) -> Origin:
        return origins.concatenated([(part, frame.length) for part, frame in zip(parts, frames, strict=True)])

    def column(name: str) -> Column:
        parts = _of_one_type(name, [frame.columns[name] for frame in frames])
        bits = [
            part.present or Lazy(partial(getattr, frame, "valid")) for part, frame in zip(parts, frames, strict=True)
        ]
        present = _joined(bits) if any(part.present for part in parts) else None
        most = max(len(part.origins) for part in parts)
        sources = [origin_of(*(part.origins[k % len(part.origins)] for part in parts)) for k in range(most)]
        entered = all(part.entered for part in parts)
        return Column(_joined([part.values for part in parts]), present, parts[0].dtype, sources, entered)

    valid, full = first.valid.apply("concatenate", *(frame.valid for frame in frames)), all(f.full for f in frames)
    order = row_order.concatenated(frame.order for frame in frames)
    columns, rows = {name: column(name) for name in first.columns}, origin_of(*(frame.rows for frame in frames))
    zeroed, joined = all(frame.zeroed for frame in frames), any(frame.joined for frame in frames)
    return Frame(valid, columns, rows, full, zeroed, gaps=not full, hidden=not full, order=order, joined=joined)


def _joined(arrays: Sequence[Lazy]) -> Lazy:
    return Lazy(lambda: arrays[0]().apply("concatenate", *(array() for array in arrays)))


def _of_one_type(name: str, parts: list[Column]) -> list[Column]:
    lists = [part.labels for part in parts if part.labels]
    if not lists:
        return parts
    if len(lists) < len(parts):
        hint = "declare it with the same type in all of them."
        raise InvalidInput(f"the column {quoted(name)} is a category in only some of the tables.", hint=hint)
    return [relabelled(part, united(lists)) for part in parts]
