"""One party of MPyC, the baseline of the `online` suite. It runs under any Python that has MPyC, and prints JSON.

    python online_mpyc.py TASK INPUTS [MPyC's options]

INPUTS maps each name to its owner and its numbers, which are zeros at the other parties. Inputs are not timed.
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
BLUM_PRIME = 2**252 + 1687


def _products(mpc: Any, x: Any, y: Any) -> Any:
    return (x * y).sum()


def _comparisons(mpc: Any, x: Any, y: Any) -> Any:
    return (x < y).sum()


def _chain(mpc: Any, x: Any, y: Any, steps: int) -> Any:
    x, y = x[0], y[0]
    for _ in range(steps):
        x = x * y
    return x


def _auction(mpc: Any, **bids: Any) -> Any:
    offers = [bid[0] for bid in bids.values()]
    winner, _ = mpc.argmax(offers)
    others = mpc.schur_prod(offers, [1 - chosen for chosen in mpc.unit_vector(winner, len(offers))])
    return [winner + 1, mpc.max(others)]


def _salaries(mpc: Any, **staff: Any) -> Any:
    """A row is a 1 under its grade, and then the salary."""
    rows = np.vstack(tuple(staff.values()))
    counts, totals = rows[:, :-1].sum(axis=0), rows[:, -1] @ rows[:, :-1]
    published = counts >= 5
    return np.concatenate((published * counts, published * (totals / counts)))


def _scoring(mpc: Any, rows: Any, model: Any) -> Any:
    """A row ends with a 1 if it is not padding."""
    return (rows[:, :-1] @ model[:-1] + model[-1] > 0) * rows[:, -1]


# Each task's type of secret, and its program.
_TASKS: dict[str, tuple[Callable[[Any], Any], Callable[..., Any]]] = {
    "products": (lambda mpc: mpc.SecFld(P), _products),
    "chain": (lambda mpc: mpc.SecFld(P), _chain),
    "comparisons": (lambda mpc: mpc.SecInt(32, p=BLUM_PRIME), _comparisons),
    "narrow comparisons": (lambda mpc: mpc.SecInt(32), _comparisons),
    "dot": (lambda mpc: mpc.SecFld(P), lambda mpc, x, y: x @ y),
    "auction": (lambda mpc: mpc.SecInt(25), _auction),
    "salaries": (lambda mpc: mpc.SecFxp(64, 32), _salaries),
    "scoring": (lambda mpc: mpc.SecFxp(44, 20), _scoring),
}


async def _measure(mpc: Any, task: str, inputs: dict[str, Any]) -> dict[str, Any]:
    # MPyC would listen on every interface.
    loop: Any = asyncio.get_running_loop()
    loop.create_server = partial(loop.create_server, host="127.0.0.1")
    await mpc.start()
    secret, program = _TASKS[task][0](mpc), _TASKS[task][1]
    params = inputs.pop("params", {})
    # The flag must be the same everywhere, though only the owner sees whether its numbers are whole.
    options = {"integral": False} if secret.frac_length else {}
    shared = {
        name: mpc.input(secret.array(np.array(numbers, float if options else int), **options), senders=owner - 1)
        for name, (owner, numbers) in inputs.items()
    }
    for array in shared.values():
        await mpc.output(array.sum() * array.sum())

    began, cpu = time.perf_counter(), time.process_time()
    result = await mpc.output(program(mpc, **shared, **params))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    await mpc.shutdown()
    numbers = [(float if options else int)(x) for x in (result if isinstance(result, list | np.ndarray) else [result])]
    return {"seconds": seconds, "cpu": cpu, "result": numbers}


if __name__ == "__main__":
    # Importing the runtime reads MPyC's own options from the command line.
    runtime = importlib.import_module("mpyc.runtime").mpc
    print(json.dumps(runtime.run(_measure(runtime, sys.argv[1], json.loads(sys.argv[2])))))
