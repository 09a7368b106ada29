"""One MPyC party: the same wide layer over the same field. Unlike triplemint's, its time leaves out the inputs."""

import asyncio
import json
import statistics
import sys
import time
from functools import partial

import mpyc
import numpy as np
from mpyc.runtime import mpc

P = 2**252 + 27742317777372353535851937790883648493
RUNS = 3


async def main(rows: int, columns: int) -> None:
    # MPyC would listen on every interface.
    loop = asyncio.get_running_loop()
    loop.create_server = partial(loop.create_server, host="127.0.0.1")  # type: ignore
    await mpc.start()
    field = mpc.SecFld(P)
    x = mpc.input(field.array(np.arange(rows).reshape(rows, 1)), senders=0)
    y = mpc.input(field.array(np.arange(columns)), senders=1)
    await mpc.output(x.sum() + y.sum())
    seconds = []
    for _ in range(RUNS):
        began = time.perf_counter()
        result = await mpc.output((x * y).sum())
        seconds.append(time.perf_counter() - began)
        assert int(result) == sum(range(rows)) * sum(range(columns))
    await mpc.shutdown()
    print(json.dumps({"version": mpyc.__version__, "per_second": round(rows * columns / statistics.median(seconds))}))


if __name__ == "__main__":
    mpc.run(main(int(sys.argv[1]), int(sys.argv[2])))
