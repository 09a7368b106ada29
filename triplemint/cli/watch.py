"""`inventory --watch`: a live dashboard on a terminal. Elsewhere it prints a new snapshot after each change."""

import bisect
import contextlib
import json
import time
from collections.abc import Iterator
from datetime import datetime

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from triplemint.cli.options import Target
from triplemint.cli.output import duration, job_progress, messages, printable, results, withheld_notice
from triplemint.client import JsonObject
from triplemint.client.party import Party
from triplemint.common.errors import Unavailable

SPAN, SPAN_NAME = "15m", "15 min"
_POLL_SECONDS = 1.0
_ENDED_JOBS_SHOWN = 3
_INCIDENTS_SHOWN = 3
_WIDE_COLUMNS = 100
_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_STYLES = {"succeeded": "green", "failed": "red", "cancelled": "dim"}


def watch(target: Target, *, as_json: bool) -> None:
    """Show the dashboard until interrupted. An outage is waited out, unless the very first request fails."""
    party = target.connect()
    updates = _poll(party, party.overview(SPAN))
    with contextlib.suppress(KeyboardInterrupt):
        if results.is_terminal and not results.is_dumb_terminal and not as_json:
            screen = Console(markup=False, highlight=False, emoji=False)
            with Live(console=screen, screen=True, auto_refresh=False) as live:
                for overview, outage in updates:
                    live.update(render_dashboard(overview, outage, screen, target), refresh=True)
        else:
            _print_changes(updates, target, as_json)


def render_dashboard(
    overview: JsonObject, outage: str | None, console: Console, target: Target | None = None
) -> RenderableType:
    """Render the dashboard. `outage` says why `overview` could not be refreshed, if it is out of date."""
    target = target or Target()
    me, status = overview["party"], overview["status"]
    where = f"party {me['party']} of {len(status['peers']) + 1}, {_clock(overview['at'])}"
    parts: list[RenderableType] = [Text.assemble(_safe_text(me["name"], "bold"), "  ", (where, "dim"))]
    if outage:
        parts.append(_safe_text(f"OUT OF DATE: {outage} Still trying.", "bold yellow"))
    if status["halted"]:
        advice = f"Find the cause, then run `{target.command('resume')}`."
        parts.append(_safe_text(f"HALTED: {status['halted']} {advice}", "bold red"))
    elif overview["trouble"]:
        parts.append(_safe_text(f"HELD UP: {overview['trouble']}", "yellow"))
    if status["disk"]["detail"]:
        parts.append(_safe_text(f"DISK {status['disk']['state'].upper()}: {status['disk']['detail']}", "bold red"))
    parts += [_safe_text(peer["problem"], "bold red") for peer in status["peers"] if peer["problem"]]
    if status["without_lattice"] and any(pool["withheld"] for pool in overview["pools"]):
        parts.append(_safe_text(withheld_notice(overview["pools"], status), "yellow"))
    parts += [_parties(overview), "", _pools(overview, console, target), "", _jobs(overview, console, target)]
    if incidents := status["incidents"][:_INCIDENTS_SHOWN]:
        parts += ["", Text("latest incidents", "bold")]
        for incident in incidents:
            parts.append(_safe_text(f"{duration(overview['at'] - incident['at'])} ago: {incident['detail']}", "yellow"))
    return Group(*parts)


def sparkline(pool: JsonObject, start: float, end: float, width: int, blocks: str = _BLOCKS) -> str:
    """Draw a pool's level at the end of each time slice, scaled to its highest level or to the refill's target."""
    points = [*pool["history"], {"at": end, "available": pool["available"]}]
    top = max(1, (pool["refill"] or {}).get("target", 0), *(point["available"] for point in points))
    times = [point["at"] for point in points]
    counts = [bisect.bisect_right(times, end - (end - start) * k / width) for k in reversed(range(width))]
    return "".join(blocks[round(points[n - 1]["available"] * (len(blocks) - 1) / top)] if n else " " for n in counts)


def _poll(party: Party, overview: JsonObject) -> Iterator[tuple[JsonObject, str | None]]:
    outage = None
    while True:
        yield overview, outage
        time.sleep(_POLL_SECONDS)
        try:
            overview, outage = party.overview(SPAN), None
        except Unavailable as error:
            outage = error.detail


def _print_changes(updates: Iterator[tuple[JsonObject, str | None]], target: Target, as_json: bool) -> None:
    page = Console(markup=False, highlight=False, emoji=False, width=160)
    shown: object = None
    for overview, outage in updates:
        # Rates, forecasts and free space change all the time, so they do not count as a change.
        summary = outage is not None or (
            [(pool["available"], pool["withheld"], pool["reserved"], pool["refill"]) for pool in overview["pools"]],
            [(job["id"], job["state"], job["produced"], job["waiting"]) for job in overview["jobs"]],
            {**overview["status"], "disk": overview["status"]["disk"]["state"]},
        )
        if summary == shown:
            continue
        shown = summary
        if outage:
            messages.print(printable(f"{outage} Still trying."))
        elif as_json:
            print(json.dumps(overview), flush=True)
        else:
            page.print(render_dashboard(overview, None, page, target), "")


def _parties(overview: JsonObject) -> Text:
    own = {**overview["party"], "connected": True, "workers": overview["status"]["workers"]}
    words = [
        Text.assemble(_safe_text(party["name"], "green"), f" {party['workers']} worker{'s' * (party['workers'] != 1)}")
        if party["connected"]
        else _safe_text(f"{party['name']} UNREACHABLE", "bold red")
        for party in sorted([own, *overview["status"]["peers"]], key=lambda party: party["party"])
    ]
    return Text(", ").join(words)


def _pools(overview: JsonObject, console: Console, target: Target) -> RenderableType:
    if not overview["pools"]:
        return Text(f"No stock yet. Order some: {target.command('jobs create --count 1000')}")
    wide, blocks = console.width >= _WIDE_COLUMNS, _ASCII_BLOCKS if console.options.ascii_only else _BLOCKS
    counts = ["withheld"] * any(pool["withheld"] for pool in overview["pools"]) + ["reserved", "consumed"] * wide
    table = _table("pool", "available", *counts, f"last {SPAN_NAME}", "refill", "lasts")
    for column in table.columns[1 : 2 + len(counts)]:
        column.justify = "right"
    for column in (table.columns[0], table.columns[-2]):
        column.no_wrap = False
    start, end = overview["at"] - overview["span_seconds"], overview["at"]
    for pool in overview["pools"]:
        refill, left = pool["refill"], pool["seconds_left"]
        low = refill is not None and refill["available"] < refill["low"]
        table.add_row(
            _safe_text(f"{pool['protocol']} {pool['kind']} {pool['security']}" + " insecure" * pool["insecure"]),
            Text("LOW " * low + f"{pool['available']:,}", "bold yellow" if low else "bold"),
            *(f"{pool[name]:,}" for name in counts),
            Text(sparkline(pool, start, end, 20 if wide else 12, blocks), "yellow" if low else "green"),
            f"{refill['low']:,} to {refill['target']:,}" if refill else "-",
            "-" if left is None else duration(left) if pool["available"] else "used up",
        )
    return table


def _jobs(overview: JsonObject, console: Console, target: Target) -> RenderableType:
    active = [job for job in overview["jobs"] if not job["ended_at"]]
    ended = [job for job in overview["jobs"] if job["ended_at"]][:_ENDED_JOBS_SHOWN]
    if not active and not ended:
        return Text("No jobs yet.")
    table = _table("job", "order", "progress", "state")
    for column in table.columns[1::2]:
        column.no_wrap = False
    width = 20 if console.width >= _WIDE_COLUMNS else 10
    full, empty = "#." if console.options.ascii_only else "━─"
    for job in active + ended:
        fraction, style = min(job["progress"], 1), _STYLES.get(job["state"], "cyan")
        done = int(fraction * width)
        label = f"{job['label'][:40]}{'…' * (len(job['label']) > 40)}: " if job["label"] else ""
        generator = f" ({job['generator']})" if job["generator"] else ""
        table.add_row(
            Text(job["id"][:8], "dim"),
            _safe_text(f"{label}{job['count']:,} {job['protocol']} {job['kind']}s{generator}"),
            Text.assemble((full * done, style), (empty * (width - done), "dim"), f" {int(100 * fraction):3}%"),
            _safe_text(f"failed: {job['error']['code']}" if job["state"] == "failed" else job_progress(job), style),
        )
    if unlisted := overview["active_jobs"] - len(active):
        return Group(table, Text(f"and {unlisted:,} more that are active: {target.command('jobs list')}", "dim"))
    return table


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, no_wrap=True, overflow="fold")
    return table


def _safe_text(words: str, style: str = "") -> Text:
    """Return one line without markup or control codes. A label or an error may be untrusted input from a peer."""
    return Text(printable(words.replace("\n", " ")), style)


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%H:%M:%S}"
