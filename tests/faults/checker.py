"""Judges a run by the bytes that left the nodes, with Python's integers and nothing of the product.

What the parties say of their stock is only ever a claim, to be held against those bytes.
"""

from collections import Counter, defaultdict
from itertools import pairwise

P = 2**252 + 27742317777372353535851937790883648493
# As docs/guide/own-engine.md gives them. A sharing begins with the party's share.
SHARING_BYTES = {"orlandi": 128, "dgkn": 32}
SHARINGS = {"triple": 3, "random": 1, "bit": 1}
# No party cheats and no store is damaged, so no fault may pass for either, or for a flaw in the service.
FALSE_ALARMS = {"check_failed", "stock_voided", "store_damaged", "internal"}


def violations(evidence):
    """By the name of each promise that was broken, what shows it."""
    promises = (handed_out_once, inventories_agree, items_are_right, results_are_right, all_has_ended, no_false_alarm)
    return {promise.__name__: found[:10] for promise in promises if (found := list(promise(evidence)))}


def handed_out_once(evidence):
    """A share is uniform, so one that is seen twice is the same item's."""
    seen = {}
    for number, handover in enumerate(evidence.handovers):
        earlier = {seen.setdefault((handover.party, share), number) for share in _shares(handover)} - {number}
        if earlier or len(set(_shares(handover))) < len(_shares(handover)):
            names = [evidence.handovers[k].reservation for k in earlier]
            yield f"party {handover.party} gave {handover.reservation} items that it also gave {names or 'it'}"


def inventories_agree(evidence):
    for party, pools in evidence.inventories.items():
        if pools != evidence.inventories[1]:
            yield f"party {party} shows {pools}, and party 1 {evidence.inventories[1]}"
        made, taken, left, available, consumed = (Counter() for _ in range(5))
        for job in evidence.jobs[party]:
            made[job["protocol"], job["kind"]] += job["produced"]
        for handover in evidence.handovers:
            if handover.party == party:
                count = left if handover.reservation.startswith("rest-") else taken
                count[handover.protocol, handover.kind] += count_items(handover)
        for pool in pools:
            available[pool["protocol"], pool["kind"]] += pool["available"]
            consumed[pool["protocol"], pool["kind"]] += pool["consumed"]
        if left != available or evidence.chunks_left[party]:
            yield f"party {party} shows {available}, gave {left}, and kept {evidence.chunks_left[party]} chunks"
        if made != available + consumed or taken - consumed:
            yield f"party {party} made {made} and gave {taken}, but shows {available} and {consumed} consumed"


def items_are_right(evidence):
    """Every item that all parties handed over, and so every item that was in stock at the end."""
    for (name, protocol, kind, chunk), parts in whole_chunks(evidence).items():
        if len({len(part.items) for part in parts}) > 1:
            yield f"the parties gave {name} different numbers of items"
            continue
        shares = zip(*map(_shares, parts), strict=True)
        values = [sum(each) % P if protocol == "orlandi" else _shamir_secret(each) for each in shares]
        if None in values:
            yield f"shares in chunk {chunk} of {name} lie on no polynomial of the right degree"
        elif kind == "triple" and values[2::3] != [a * b % P for a, b in zip(values[::3], values[1::3], strict=True)]:
            yield f"a triple in chunk {chunk} of {name} is wrong"
        if protocol == "orlandi" and len({_commitments(part.items) for part in parts}) > 1:
            yield f"the parties hold different commitments in chunk {chunk} of {name}"


def results_are_right(evidence):
    final = [(party, each) for party, shown in evidence.computations.items() for each in shown]
    for party, computation in (*evidence.reports, *final):
        expected = evidence.expected[computation["name"]] if computation["state"] == "succeeded" else None
        if computation["outputs"] != expected:
            yield f"party {party} gave {computation['outputs']} for {computation['name']}, and not {expected}"


def all_has_ended(evidence):
    for party, jobs in evidence.jobs.items():
        for each in (*jobs, *evidence.computations[party]):
            if each["state"] not in ("succeeded", "failed", "cancelled"):
                yield f"{each.get('id') or each['name']} is {each['state']} at party {party}: {each['waiting_for']}"
        for job in jobs:
            if job["state"] == "succeeded" and job["produced"] < job["count"]:
                yield f"{job['id']} succeeded at party {party} with {job['produced']} of {job['count']} items"
        for lost in {job for origin, job in evidence.ordered if origin == party} - {job["id"] for job in jobs}:
            yield f"party {party} has lost the job {lost}, which it had accepted"


def no_false_alarm(evidence):
    for party, jobs in evidence.jobs.items():
        for each in (*jobs, *evidence.computations[party]):
            if (each["error"] and each["error"]["code"] in FALSE_ALARMS) or each.get("cheaters"):
                yield f"party {party} reports {each['error'] or each['cheaters']}"


def whole_chunks(evidence):
    """The chunks that every party handed over, each in the order of the parties."""
    chunks = defaultdict(dict)
    for handover in evidence.handovers:
        chunks[handover[1:5]][handover.party] = handover
    parties = sorted(evidence.inventories)
    return {key: [parts[p] for p in parties] for key, parts in chunks.items() if len(parts) == len(parties)}


def count_items(handover):
    return len(handover.items) // (SHARING_BYTES[handover.protocol] * SHARINGS[handover.kind])


def _shares(handover):
    items = handover.items
    return [int.from_bytes(items[k : k + 32], "little") for k in range(0, len(items), SHARING_BYTES[handover.protocol])]


def _commitments(items):
    return b"".join(items[k : k + 32] for k in range(96, len(items), 128))


def _shamir_secret(shares):
    """f(0) from f(1), …, f(n), by finite differences; None unless f has degree (n − 1) // 3 or less."""
    secret, row = 0, list(shares)
    for order in range((len(shares) - 1) // 3 + 1):
        secret += (-1) ** order * row[0]
        row = [(after - before) % P for before, after in pairwise(row)]
    return None if any(row) else secret % P
