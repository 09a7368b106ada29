"""Measuring an export to MP-SPDZ, from ordering its stock until every party has its files."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from triplemint.bench.harness import Run, expect
from triplemint.bench.jobs import clients_of, wait_at_all
from triplemint.bench.usage import Costs, metered, peak_mb, per_operation, wait_until_idle
from triplemint.client import JsonObject
from triplemint.common.algebra.field import ELEMENT_BYTES, Vector, scalar, total
from triplemint.online.export.mp_spdz import directory_name, item_file, key_file
from triplemint.online.export.request import ExportRequest


def export_costs(run: Run, parties: int, count: int) -> Costs:
    """Export triples on a new cluster, and return the costs of one at the party where each is highest."""
    needs = ExportRequest(triples=count).needs(parties)
    with (
        run.cluster(parties, 1, generator="lattice") as cluster,
        clients_of(cluster) as clients,
        tempfile.TemporaryDirectory(prefix="triplemint-") as out,
        ThreadPoolExecutor(parties) as pool,
    ):
        # This also waits for the workers, so their start-up is not measured.
        wait_at_all(clients, [clients[0].order(needs["random"], kind="random")])
        jobs, making = metered(cluster, lambda: wait_at_all(clients, [clients[0].order(needs["triple"])]))

        def convert() -> list[JsonObject]:
            reports = list(pool.map(lambda client: client.export_mp_spdz(name="b", out=out, triples=count), clients))
            # The nodes erase the spent stock afterwards, and that is part of the cost.
            wait_until_idle(cluster, "serve")
            return reports

        began = time.process_time()
        reports, converting = metered(cluster, convert)
        client_cpu = (time.process_time() - began) / parties
        _check(Path(out, "Player-Data", directory_name(parties)), parties, count)
        peak = peak_mb(cluster, "engine")

    cpu = max(making.by_party()[party] + seconds for party, seconds in converting.by_party().items())
    sent = max(
        job["bytes_sent"] + report["computation"]["stats"]["bytes_sent"]
        for (job,), report in zip(jobs, reports, strict=True)
    )
    return {
        **per_operation(count, making.seconds + converting.seconds, cpu + client_cpu),
        "conversion_ms": 1000 * (converting.highest() + client_cpu) / count,
        "sent_bytes": sent / (parties - 1) / count,
        "engine_peak_mb": peak,
    }


def _check(directory: Path, parties: int, count: int) -> None:
    """Recombine the last `count` triples. Their numbers stay in Montgomery form."""
    everyone, size = range(1, parties + 1), 6 * ELEMENT_BYTES * count
    key = scalar(sum(int((directory / key_file(party)).read_text().split()[1]) for party in everyone))
    sums = total(Vector.from_bytes((directory / item_file("triples", k)).read_bytes()[-size:]) for k in everyone)
    a, mac_a, b, mac_b, c, mac_c = Vector.columns(sums.to_bytes(), 6, range(6))
    expect(a * b == c * scalar(2**256) and (a * key, b * key, c * key) == (mac_a, mac_b, mac_c))
