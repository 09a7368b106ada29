"""One party of MPyC. This runs under any Python that has MPyC, so it must import nothing from triplemint.

    python mpyc_party.py '[PROGRAM, SUBJECT, {INPUT: [OWNER, VALUE]}, PARAMS]' [MPyC's options]

It prints the result and its times as JSON. Sharing the inputs is not timed.
"""

import asyncio
import importlib
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

P = 2**252 + 27742317777372353535851937790883648493
# As long as P, but 3 mod 4. MPyC's random bits take square roots, which would be far slower mod P.
_BLUM_PRIME = 2**252 + 1687


def _chain(x: Any, y: Any, steps: int) -> Any:
    for _ in range(steps):
        x = x * y
    return x


def _auction(**bids: Any) -> Any:
    mpc, offers = _runtime(), list(bids.values())
    winner, _ = mpc.argmax(offers)
    others = mpc.schur_prod(offers, [1 - chosen for chosen in mpc.unit_vector(winner, len(offers))])
    return [winner + 1, mpc.max(others)]


def _salaries(**staff: Any) -> Any:
    rows = np.vstack(tuple(staff.values()))
    counts, totals = rows[:, :-1].sum(axis=0), rows[:, -1] @ rows[:, :-1]
    published = counts >= 5
    return np.concatenate((published * counts, published * (totals / counts)))


def _as_array(value: Any) -> Any:
    """Lay out an example's table as a padded matrix, since MPyC has no tables. Leave other values as they are."""
    if not isinstance(value, dict):
        return value
    if "grade" in value:
        people = zip(value["grade"], value["salary"], strict=True)
        rows, length = [[*(grade == f"G{k}" for k in range(1, 5)), salary] for grade, salary in people], 12
    else:
        # The last column tells a real row from padding.
        rows, length = [[*row, 1] for row in zip(value["income"], value["debt"], value["years"], strict=True)], 8
    return rows + [[0] * len(rows[0])] * (length - len(rows))


# triplemint traces the first three too, so both systems run the same code. The others imitate examples/.
PROGRAMS: dict[str, Callable[..., Any]] = {
    "layers": lambda x, y, depth: _chain(x, y, depth).sum(),
    "chain": _chain,
    "comparisons": lambda x, y: (x < y).sum(),
    "dot": lambda x, y: x @ y,
    "auction": _auction,
    "salaries": _salaries,
    "scoring": lambda rows, model: (rows[:, :-1] @ model[:-1] + model[-1] > 0) * rows[:, -1],
}
# For each program, the secure type of each of MPyC's rows in a table.
TYPES: dict[str, dict[str, Callable[[Any], Any]]] = {
    **{name: {"MPyC": lambda mpc: mpc.SecFld(P)} for name in ("layers", "chain", "dot")},
    "comparisons": {
        "MPyC": lambda mpc: mpc.SecInt(32, p=_BLUM_PRIME),
        "MPyC, 74-bit field": lambda mpc: mpc.SecInt(32),
    },
    "auction": {"MPyC": lambda mpc: mpc.SecInt(25)},
    "salaries": {"MPyC": lambda mpc: mpc.SecFxp(64, 32)},
    "scoring": {"MPyC": lambda mpc: mpc.SecFxp(44, 20)},
}


def _runtime() -> Any:
    # The first import reads MPyC's own options from the command line.
    return importlib.import_module("mpyc.runtime").mpc


async def _measure(program: str, subject: str, inputs: dict[str, Any], params: dict[str, int]) -> dict[str, Any]:
    # MPyC would listen on every interface.
    loop: Any = asyncio.get_running_loop()
    loop.create_server = partial(loop.create_server, host="127.0.0.1")
    await (mpc := _runtime()).start()
    secure, shared = TYPES[program][subject](mpc), {}
    # Left to itself, MPyC would skip the rounding of fixed-point numbers that happen to be whole.
    number, options = (float, {"integral": False}) if secure.frac_length else (int, {})
    for name, (owner, value) in inputs.items():
        plain = np.array(_as_array(value), number)
        array = mpc.input(secure.array(np.atleast_1d(plain), **options), senders=owner - 1)
        await mpc.output(array.sum() * array.sum())
        shared[name] = array if plain.ndim else array[0]

    began, cpu = time.perf_counter(), time.process_time()
    result = await mpc.output(PROGRAMS[program](**shared, **params))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    await mpc.shutdown()
    values = result if isinstance(result, list | np.ndarray) else [result]
    return {"seconds": seconds, "cpu": cpu, "result": [number(value) for value in values]}


if __name__ == "__main__":
    print(json.dumps(_runtime().run(_measure(*json.loads(sys.argv[1])))))
