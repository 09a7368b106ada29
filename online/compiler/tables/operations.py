"""The operations of the program format that enter tables and move their rows."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from types import MappingProxyType

from triplemint.common.errors import InvalidInput, quoted, suggestion
from triplemint.online.compiler.circuit import Circuit, Wire
from triplemint.online.compiler.exact.arrays import Array
from triplemint.online.compiler.operations import apply
from triplemint.online.compiler.real.undefined import any_null
from triplemint.online.compiler.real.value import Value, from_integers, require_bits, typed
from triplemint.online.compiler.tables.columns import VALID, Term
from triplemint.online.compiler.tables.encoding import EnteredTable, number_type
from triplemint.online.compiler.tables.joining import lookup
from triplemint.online.compiler.tables.networks import Network
from triplemint.online.compiler.tables.ordering import sort_rows
from triplemint.online.compiler.tables.ownership import Ownership, Part
from triplemint.online.compiler.tables.row_maps import RowMap, compaction
from triplemint.online.compiler.tables.selection import order_statistic
from triplemint.online.io.dtypes import Bit, Category, Fixed, KeyType, cell_type, column_type_from_json
from triplemint.online.io.json_fields import ObjectReader
from triplemint.online.io.limits import MAX_COLUMNS, MAX_ELEMENTS, check_limit
from triplemint.online.io.specs import TableInput

# These only move their last operand, or all their operands, so a key stays a key.
_MOVES = frozenset({"view", "take", "gather", "concatenate"})
KEY_HINT = 'leave the column out, as in table[["a", "b"]]. To group or sort by text, declare a tm.Category.'


class NarrowKeys(Exception):
    """The program has so many keys that their hashes need `bits` bits. It must be lowered again."""

    def __init__(self, bits: int) -> None:
        self.bits = bits


class Tables:
    """The tables of one pass over a program. Operations name a table, or a choice of rows, by its `valid` bits."""

    def __init__(self, circuit: Circuit, key_bits: int) -> None:
        self.entered: dict[Value, EnteredTable] = {}
        self.ownership = Ownership()
        self.key_bits = key_bits
        self._circuit, self._key_count = circuit, 0
        self._columns: dict[Value, dict[Term, Value]] = {}
        self._keys: dict[Value, KeyType] = {}
        self._maps: dict[Value, RowMap] = {}

    def enter(self, name: str, party: int, fields: ObjectReader) -> Value:
        columns, documents = {}, fields.items("columns")
        check_limit(len(documents), MAX_COLUMNS, "columns in one table")
        for document in documents:
            column = ObjectReader(document, "a column")
            label = column.name()
            columns[label] = column_type_from_json(column.get("dtype"))
            column.finish()
        if not columns or len(columns) != len(documents):
            raise InvalidInput("a table needs at least one column, each with its own name.")
        max_rows = fields.integer("max_rows", 1, MAX_ELEMENTS)
        self._count_keys(max_rows * sum(isinstance(cell_type(dtype), KeyType) for dtype in columns.values()))
        spec = TableInput(name, party, MappingProxyType(columns), max_rows, fields.flag("trusted_range"))
        table = EnteredTable(self._circuit, spec, self.key_bits)
        self.entered[valid := from_integers(table.valid)] = table
        self.ownership.add(valid, Part(table, None, ()))
        self._columns[valid] = {term: self._enter_column(table, term) for term in table.layout.spans if term != VALID}
        return valid

    def _count_keys(self, count: int) -> None:
        """Ensure that any two of the program's keys have equal hashes with a probability below 2^−security in all."""
        self._key_count += count
        bits = self._circuit.security + (self._key_count * (self._key_count - 1) // 2).bit_length()
        if count and bits > self.key_bits:
            self._circuit.require(bits + 3)
            raise NarrowKeys(bits)

    def _enter_column(self, table: EnteredTable, term: Term) -> Value:
        dtype, array, combination = table.layout.spans[term].dtype, table.array(term), table.layout.combination(term)
        if isinstance(dtype, KeyType):
            self._keys[value := from_integers(array)] = dtype
        else:
            value = typed(array, Bit if isinstance(dtype, Category) else number_type(dtype))
        if combination and isinstance(dtype, Fixed):
            combination *= Fraction(1, 1 << dtype.fraction_bits)
        self.ownership.add(value, Part(table, combination, (term,) if dtype == Bit else None))
        return value

    def add_stored(self, valid: Value, name: str, column: Value) -> None:
        """Add a table of one column that no party owns."""
        self._columns[valid] = {Term(name): column}

    def column(self, valid: Value, fields: ObjectReader) -> Value:
        term, columns = Term(fields.name(), fields.flag("present")), self._columns.get(valid, {})
        if term not in columns:
            known = [name for name, present in columns if present == term.present]
            what = "nullable column" if term.present else "column"
            raise InvalidInput(f"the table has no {what} {quoted(term.column)}.", hint=suggestion(term.column, known))
        return columns[term]

    def check_keys(self, op: str, operands: Sequence[Value]) -> None:
        """Refuse any use of a key's hash but to move it, or to compare it with a key of the same kind."""
        kinds = [self._keys.get(value) for value in operands]
        if not any(kinds):
            return
        if op == "defined_if" and not kinds[1]:
            return
        if op not in (*_MOVES, "eq", "lookup") or (op in ("gather", "lookup") and kinds[0]):
            raise InvalidInput("a tm.Key can only be compared with == and !=, or joined on.", hint=KEY_HINT)
        count = len(kinds) // 2
        groups = zip(kinds[1:], kinds[1 + count :], strict=False) if op == "lookup" else [kinds[op == "gather" :]]
        if any(len(set(group)) > 1 for group in groups):
            raise InvalidInput(
                "a tm.Key can only be matched with another tm.Key that has the same `exact`.",
                hint="declare both columns with the same type.",
            )

    def track(self, op: str, operands: Sequence[Value], result: Value) -> None:
        if op not in ("eq", "lookup") and (kind := self._keys.get(operands[op == "gather"])):
            self._keys[result] = kind
        self.ownership.track(op, operands, result)

    def owners_sort(self, value: Value, valid: Value | None = None) -> Value | None:
        """Return the result of "sort", if this is a column that its owners can sort."""
        if valid is None or len(value.shape) != 1 or valid.shape != value.shape or not self.ownership.keys([value]):
            return None
        return apply(sort_rows(self.ownership, valid, [value], [False]).gather, [value])

    def _sort_rows(self, fields: ObjectReader, valid: Value, *keys: Value) -> Value:
        # Each key takes a bit of the rows' words, unless it is a constant.
        self._circuit.require(len(keys))
        descending = set(fields.integers("descending", 0, len(keys) - 1))
        order = sort_rows(self.ownership, valid, keys, [k in descending for k in range(len(keys))])
        return self._handle(order.apply(valid.numerator.wire), order)

    def _compact(self, fields: ObjectReader, valid: Value) -> Value:
        require_bits(valid)
        if len(valid.shape) != 1 or not valid.size:
            raise InvalidInput("the operand must be a vector that is not empty.")
        bits, rows = valid.numerator.wire, RowMap.of(Network(valid.size), any_null(valid.undefined))
        if fields.flag("shuffle"):
            # Whoever knows the order of the rows owns a table. It is lost if any one of those parties is honest.
            for table in {table.layout.spec.party: table for table in self.entered.values()}.values():
                rows = rows.then(RowMap.of(table.shuffle(valid.size)))
            bits = rows.apply(bits)
        last = compaction(bits)
        return self._handle(last.apply(bits), rows.then(last))

    def _lookup(self, fields: ObjectReader, valid: Value, *keys: Value) -> Value:
        self._circuit.require(len(keys) // 2)
        if not keys or len(keys) % 2:
            raise InvalidInput('"args" must be the valid bits, the left keys, and as many right keys.')
        left, right = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        return self._handle(*lookup(self.ownership, valid, left, right, repeats=fields.flag("repeats")))

    def _handle(self, bits: Wire, rows: RowMap) -> Value:
        self._maps[value := from_integers(Array(bits, (rows.length,), 0, 1), rows.nulls)] = rows
        return value

    def _map(self, handle: Value) -> RowMap:
        if handle not in self._maps:
            raise InvalidInput('the first operand must be the result of "sort_rows", "compact" or "lookup".')
        return self._maps[handle]

    def _gather(self, _: ObjectReader, handle: Value, value: Value) -> Value:
        return apply(self._map(handle).gather, [value])

    def _uses(self, _: ObjectReader, handle: Value, marks: Value) -> Value:
        return self._map(handle).uses(marks)

    def _order_statistic(self, _: ObjectReader, x: Value, members: Value, ranks: Value) -> Value:
        return apply(lambda value: order_statistic(self.ownership, value, members, ranks), [x])


# The allowed numbers of operands (empty for any), and a method that takes the JSON fields and the operands.
ON_ROWS: dict[str, tuple[tuple[int, ...], Callable[..., Value]]] = {
    "sort_rows": ((), Tables._sort_rows),
    "compact": ((1,), Tables._compact),
    "lookup": ((), Tables._lookup),
    "gather": ((2,), Tables._gather),
    "uses": ((2,), Tables._uses),
    "order_statistic": ((3,), Tables._order_statistic),
}
