"""Turn a Python function into a program, by running it once on secrets that have no values."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from triplemint.common.errors import InvalidInput, TriplemintError, quoted, suggestion
from triplemint.common.party.names import Parties, PartyNames, count_and_names
from triplemint.common.stock import MAX_PARTIES
from triplemint.online.frontend import missing, padding
from triplemint.online.frontend.functions import record_laplace
from triplemint.online.frontend.indexing import INDEX_HINT, public_int, public_ints
from triplemint.online.frontend.operands import traced
from triplemint.online.frontend.outputs import record_output, require_array
from triplemint.online.frontend.secret import Secret
from triplemint.online.frontend.tables import frames
from triplemint.online.frontend.tables.output import record_table
from triplemint.online.frontend.tables.table import Table, frame_of
from triplemint.online.frontend.trace import Trace, is_user_frame
from triplemint.online.io.dtypes import ColumnType, DType, Field, dtype_to_json
from triplemint.online.io.limits import MAX_NAME
from triplemint.online.program import Program, Source, located


class Tracer:
    """The `p` that a program's function is given."""

    def __init__(self, parties: Parties | None) -> None:
        count, names = (None, ()) if parties is None else count_and_names(parties)
        self._parties: int | None = count
        self.trace = Trace(self._parties or MAX_PARTIES)
        self.reads_parties = False
        self.party_names = PartyNames(names, self._parties or MAX_PARTIES)

    @property
    def parties(self) -> int:
        """How many parties there are. A program that reads this is for clusters of that size only."""
        if self._parties is None:
            raise InvalidInput(
                "the program reads p.parties, and there is no cluster to ask.",
                hint="pass --parties N, or from Python parties=N.",
            )
        self.reads_parties = True
        return self._parties

    def input(
        self, name: str, party: int | str, shape: Any = (), dtype: DType = Field, trusted_range: bool = False
    ) -> Secret:
        """Declare an array that `party` supplies when it runs the program.

        Its owner proves that it is in the range of its type. With `trusted_range` there is no proof, and a malicious
        owner can then falsify the outputs and learn about the other inputs from them.
        """
        fields = self._input_fields(name, party, trusted_range) | {"shape": public_ints(shape, "a length")}
        return self._new_secret("input", **fields, dtype=dtype_to_json(dtype))

    def table(
        self, name: str, party: int | str, columns: Mapping[str, ColumnType], max_rows: int, trusted_range: bool = False
    ) -> Table:
        """Declare a table that `party` supplies. It is padded to `max_rows`, so its number of rows stays secret."""
        if not isinstance(columns, Mapping):
            raise InvalidInput("columns must give each name a type.", hint='write columns={"salary": tm.Int(24)}.')
        fields = self._input_fields(name, party, trusted_range) | {"max_rows": public_int(max_rows, "max_rows")}
        listed = [{"name": label, "dtype": dtype_to_json(dtype)} for label, dtype in columns.items()]
        return self._table(self.trace.record("table", **fields, columns=listed), columns)

    def collection(self, name: str, max_rows: int, dtype: DType) -> Table:
        """Return the rows sent to a closed collection, as `.values` and `.valid`. Both are zero in an empty row."""
        fields = {"name": name, "max_rows": public_int(max_rows, "max_rows"), "dtype": dtype_to_json(dtype)}
        return self._table(self.trace.record("collection", **fields), {"values": dtype}, gaps=True)

    def random(self, shape: Any = ()) -> Secret:
        """Return uniformly random elements of `tm.Field` that no party knows."""
        return self._new_secret("random", shape=public_ints(shape, "a length"))

    def random_bits(self, shape: Any = ()) -> Secret:
        """Return uniformly random bits that no party knows."""
        return self._new_secret("random_bits", shape=public_ints(shape, "a length"))

    def laplace(self, shape: Any, scale: Any) -> Secret:
        """Return whole numbers that no party knows. Each is k with a probability proportional to e^(−|k| / scale)."""
        return Secret(self.trace, record_laplace(self.trace, public_ints(shape, "a length"), scale))

    def output(self, name: str, value: Any, to: Any = None) -> None:
        """Reveal `value` to all parties, or only to the party or parties in `to`. What is undefined shows as null.

        A named tuple or a dict of arrays becomes an object with those fields.
        """
        recipients = {} if to is None else {"to": self._recipients(to)}
        if isinstance(value, Table):
            record_table(name, recipients, frame_of(value, self.trace))
        else:
            record_output(self.trace, name, recipients, value)

    def load(self, name: str, shape: Any = (), dtype: DType = Field) -> Secret:
        """Load the secret that an earlier computation stored as `name`. `dtype` must hold the stored type."""
        fields = {"name": name, "shape": public_ints(shape, "a length"), "dtype": dtype_to_json(dtype)}
        return self._new_secret("load", **fields)

    def store(self, name: str, secret: Any, replace: bool = False) -> None:
        """Keep `secret` for later computations under the same protocol.

        An existing secret of that name is overwritten only if this program loads it, or if `replace` is true.
        """
        flag = {"replace": replace} if replace else {}
        require_array(secret)
        stored = padding.filled(missing.as_null(traced(self.trace, secret)))
        self.trace.record("store", name=name, args=[stored.number], **flag)

    def without_padding(self, value: Any) -> Secret:
        """Return a value as it is output, with 0 in any padding."""
        require_array(value)
        return Secret.of(padding.revealed(traced(self.trace, value)))

    def _party(self, party: Any, what: str) -> int:
        return self.party_names.number(party if isinstance(party, str) else public_int(party, what))

    def _recipients(self, to: Any) -> list[int]:
        several = isinstance(to, tuple | list | range | set) or (isinstance(to, np.ndarray) and to.ndim)
        return sorted({self._party(party, "a party") for party in (to if several else [to])})

    def _input_fields(self, name: str, party: int | str, trusted_range: bool) -> dict[str, Any]:
        flag = {"trusted_range": trusted_range} if trusted_range else {}
        return {"name": name, "party": self._party(party, "party")} | flag

    def _new_secret(self, op: str, **fields: Any) -> Secret:
        self.trace.lengths.match(tuple(fields["shape"]))
        return Secret(self.trace, self.trace.record(op, **fields))

    def _table(self, number: int, columns: Mapping[str, ColumnType], *, gaps: bool = False) -> Table:
        return Table(frames.entered(Secret(self.trace, number), columns, gaps=gaps))


class ProgramFunction:
    """A function that is decorated with `@tm.program`."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not inspect.isfunction(function):
            raise InvalidInput("tm.program takes a function.", hint="write @tm.program above `def name(p):`.")
        self.function = function
        self.name = function.__name__[:MAX_NAME]
        self._source = Source(function.__code__.co_filename, function.__code__.co_firstlineno)
        functools.update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<program {self.name}>"

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        """Run the function as a part of another program."""
        if not args or not isinstance(args[0], Tracer):
            raise InvalidInput(
                f"{self.name} is a program, and cannot be called by itself.",
                hint=f"write party.run({self.name}, …), or tm.simulate({self.name}, inputs).",
            )
        return self.function(*args, **kwargs)

    def compile(self, parties: Parties | None = None, params: Mapping[str, object] | None = None) -> Program:
        """Trace the function, with `params` as its keyword arguments.

        `parties` is the size of the cluster, or the list of all its names. With None, the program is for as many as the
        highest party that it names, and at least 2.
        """
        p = self._trace(Tracer(parties), params or {})
        if renumbered := p.party_names.renumbered():
            p = Tracer(parties)
            p.party_names = renumbered
            self._trace(p, params or {})
        trace = p.trace
        count = max(2, trace.lowering.highest_party) if parties is None else count_and_names(parties)[0]
        trace.lengths.require_matched()
        compiled = Program.of(self.name, count, p.reads_parties, trace.passes, trace.sources, self._source)
        return compiled.with_party_names(p.party_names.used)

    def _trace(self, p: Tracer, params: Mapping[str, object]) -> Tracer:
        try:
            self._check_params(params)
            self.function(p, **params)
        except InvalidInput as error:
            raise located(error, self._source_of(error), "see docs/guide/programs.md.") from None
        except TriplemintError:
            raise
        except Exception as error:
            # When a secret refuses to become an array element, NumPy wraps that error in its own.
            if isinstance(error.__cause__, InvalidInput):
                raise located(error.__cause__, self._source_of(error)) from None
            detail = f"{self._source_of(error)}: {type(error).__name__}: {str(error).rstrip('.')}."
            # When a secret refuses to index a NumPy array, NumPy replaces that error by its own.
            hint = INDEX_HINT if "are valid indices" in detail else "correct that line of the program."
            raise InvalidInput(detail, hint=hint) from error
        return p

    def _check_params(self, params: Mapping[str, object]) -> None:
        parameters = list(inspect.signature(self.function).parameters.values())
        if not parameters:
            raise InvalidInput(f"{self.name} takes no argument.", hint=f"write `def {self.name}(p):`.")
        named = {q.name: q for q in parameters[1:] if q.kind in (q.POSITIONAL_OR_KEYWORD, q.KEYWORD_ONLY)}
        for name in params:
            if name not in named and parameters[-1].kind != inspect.Parameter.VAR_KEYWORD:
                raise InvalidInput(f"{self.name} has no parameter {quoted(name)}.", hint=suggestion(name, named))
        for name, parameter in named.items():
            if parameter.default is parameter.empty and name not in params:
                raise InvalidInput(
                    f'{self.name} needs the parameter "{name}".',
                    hint=f"pass --param {name}=VALUE, or from Python params={{{quoted(name)}: …}}.",
                )

    def _source_of(self, error: Exception) -> Source:
        """Return the innermost line of the user's code that the error passed through."""
        steps = reversed(list(traceback.walk_tb(error.__traceback__)))
        return next(
            (Source(frame.f_code.co_filename, line) for frame, line in steps if is_user_frame(frame)), self._source
        )


def program(function: Callable[..., object]) -> ProgramFunction:
    """Mark a function `f(p, …)` as a program."""
    return ProgramFunction(function)
