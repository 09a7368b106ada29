"""`inventory --watch`: the dashboard in a terminal. Elsewhere, a new picture whenever something has changed."""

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

from triplemint.cli.output import duration, messages, pace, printable, results
from triplemint.client import Document, Party
from triplemint.common.errors import Unavailable

SPAN, SPAN_NAME = "15m", "15 min"
_PAUSE_SECONDS = 1.0
_ENDED_JOBS = 3
_INCIDENTS = 3
_ROOMY = 100
_BLOCKS, _PLAIN_BLOCKS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_STYLES = {"succeeded": "green", "failed": "red", "cancelled": "dim"}


def watch(party: Party, *, as_json: bool) -> None:
    """Until interrupted. A node that stops answering is waited for; one that never answered is an error."""
    news = _news(party, party.overview(SPAN))
    with contextlib.suppress(KeyboardInterrupt):
        if results.is_terminal and not results.is_dumb_terminal and not as_json:
            screen = Console(markup=False, highlight=False, emoji=False)
            with Live(console=screen, screen=True, auto_refresh=False) as live:
                for overview, outage in news:
                    live.update(picture(overview, outage, screen), refresh=True)
        else:
            _print_changes(news, as_json)


def picture(overview: Document, outage: str | None, console: Console) -> RenderableType:
    me, status = overview["party"], overview["status"]
    where = f"party {me['party']} of {len(status['peers']) + 1}, {_clock(overview['at'])}"
    parts: list[RenderableType] = [Text.assemble(_text(me["name"], "bold"), "  ", (where, "dim"))]
    if outage:
        parts.append(_text(f"OUT OF DATE: {outage} Still trying.", "bold yellow"))
    if status["halted"]:
        parts.append(_text(f"HALTED: {status['halted']} Find the cause, then run `triplemint resume`.", "bold red"))
    elif overview["trouble"]:
        parts.append(_text(f"HELD UP: {overview['trouble']}", "yellow"))
    if status["disk"]["detail"]:
        parts.append(_text(f"DISK {status['disk']['state'].upper()}: {status['disk']['detail']}", "bold red"))
    parts += [_text(peer["problem"], "bold red") for peer in status["peers"] if peer["problem"]]
    parts += [_parties(overview), "", _pools(overview, console), "", _jobs(overview, console)]
    if incidents := status["incidents"][:_INCIDENTS]:
        parts += ["", Text("latest incidents", "bold")]
        parts += [_text(f"{duration(overview['at'] - one['at'])} ago: {one['detail']}", "yellow") for one in incidents]
    return Group(*parts)


def sparkline(pool: Document, start: float, end: float, width: int, blocks: str = _BLOCKS) -> str:
    """The level at the end of each slice of time, scaled to the highest level or the refill's target."""
    points = [*pool["history"], {"at": end, "available": pool["available"]}]
    top = max(1, (pool["refill"] or {}).get("target", 0), *(point["available"] for point in points))
    times = [point["at"] for point in points]
    counts = [bisect.bisect_right(times, end - (end - start) * k / width) for k in reversed(range(width))]
    return "".join(blocks[round(points[n - 1]["available"] * (len(blocks) - 1) / top)] if n else " " for n in counts)


def _news(party: Party, overview: Document) -> Iterator[tuple[Document, str | None]]:
    outage = None
    while True:
        yield overview, outage
        time.sleep(_PAUSE_SECONDS)
        try:
            overview, outage = party.overview(SPAN), None
        except Unavailable as error:
            outage = error.detail


def _print_changes(news: Iterator[tuple[Document, str | None]], as_json: bool) -> None:
    page = Console(markup=False, highlight=False, emoji=False, width=160)
    shown: object = None
    for overview, outage in news:
        # Rates, forecasts and free space drift with the clock, and are no news.
        gist = outage is not None or (
            [(pool["available"], pool["reserved"], pool["refill"]) for pool in overview["pools"]],
            [(job["id"], job["state"], job["produced"], job["waiting"]) for job in overview["jobs"]],
            {**overview["status"], "disk": overview["status"]["disk"]["state"]},
        )
        if gist == shown:
            continue
        shown = gist
        if outage:
            messages.print(printable(f"{outage} Still trying."))
        elif as_json:
            print(json.dumps(overview), flush=True)
        else:
            page.print(picture(overview, None, page), "")


def _parties(overview: Document) -> Text:
    own = {**overview["party"], "connected": True, "workers": overview["status"]["workers"]}
    words = [
        Text.assemble(_text(one["name"], "green"), f" {one['workers']} worker{'s' * (one['workers'] != 1)}")
        if one["connected"]
        else _text(f"{one['name']} UNREACHABLE", "bold red")
        for one in sorted([own, *overview["status"]["peers"]], key=lambda one: one["party"])
    ]
    return Text(", ").join(words)


def _pools(overview: Document, console: Console) -> RenderableType:
    if not overview["pools"]:
        return Text("No stock yet. Order some: triplemint jobs create --count 1000")
    roomy, blocks = console.width >= _ROOMY, _PLAIN_BLOCKS if console.options.ascii_only else _BLOCKS
    counts = ["reserved", "consumed"] if roomy else []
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
            _text(f"{pool['protocol']} {pool['kind']} {pool['security']}" + " insecure" * pool["insecure"]),
            Text("LOW " * low + f"{pool['available']:,}", "bold yellow" if low else "bold"),
            *(f"{pool[name]:,}" for name in counts),
            Text(sparkline(pool, start, end, 20 if roomy else 12, blocks), "yellow" if low else "green"),
            f"{refill['low']:,} to {refill['target']:,}" if refill else "-",
            "-" if left is None else duration(left) if pool["available"] else "used up",
        )
    return table


def _jobs(overview: Document, console: Console) -> RenderableType:
    active = [job for job in overview["jobs"] if not job["ended_at"]]
    ended = [job for job in overview["jobs"] if job["ended_at"]][:_ENDED_JOBS]
    if not active and not ended:
        return Text("No jobs yet.")
    table = _table("job", "order", "progress", "state")
    for column in table.columns[1::2]:
        column.no_wrap = False
    width = 20 if console.width >= _ROOMY else 10
    full, hollow = "#." if console.options.ascii_only else "━─"
    for job in active + ended:
        share, style = min(job["progress"], 1), _STYLES.get(job["state"], "cyan")
        done = int(share * width)
        label = f"{job['label'][:40]}{'…' * (len(job['label']) > 40)}: " if job["label"] else ""
        table.add_row(
            Text(job["id"][:8], "dim"),
            _text(f"{label}{job['count']:,} {job['protocol']} {job['kind']}s"),
            Text.assemble((full * done, style), (hollow * (width - done), "dim"), f" {int(100 * share):3}%"),
            _text(f"failed: {job['error']['code']}" if job["state"] == "failed" else pace(job), style),
        )
    if unlisted := overview["active_jobs"] - len(active):
        return Group(table, Text(f"and {unlisted:,} more that are active: triplemint jobs list", "dim"))
    return table


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, no_wrap=True, overflow="fold")
    return table


def _text(words: str, style: str = "") -> Text:
    """On one line, with no markup and no control codes: a label or an error may come from a peer."""
    return Text(printable(words.replace("\n", " ")), style)


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%H:%M:%S}"
