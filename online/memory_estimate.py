"""Estimate the memory that one run adds to an engine, from its schedule alone.

All figures are bytes. They follow what each back end holds, and are rounded up so that the estimate stays above what
tests/online/engine/test_memory.py measures in real processes.
"""

from collections.abc import Mapping
from typing import NamedTuple

from triplemint.common.algebra.field import ELEMENT_BYTES
from triplemint.common.protocols import item_bytes
from triplemint.common.stock import Kind, ProtocolName
from triplemint.online.compiler.schedule import Schedule, total_size


class _Rates(NamedTuple):
    """The memory that one protocol uses beyond the values of the wires."""

    # A multiple of the packed size of all the run's stock.
    stock: float
    # For each element in the largest message: once, and once more for each peer.
    message: int
    message_per_peer: int
    # For each element that is loaded or stored.
    stored: int
    # For each element of every wire, whether it is still needed or not.
    history: int = 0
    # Whether parties may run far ahead of each other, so that a whole run's messages wait in memory.
    asynchronous: bool = False


_RATES: dict[ProtocolName, _Rates] = {
    "orlandi": _Rates(stock=4, message=192, message_per_peer=96, stored=768, history=16),
    "dgkn": _Rates(stock=1.25, message=96, message_per_peer=64, stored=256, asynchronous=True),
    "bgw": _Rates(stock=0, message=96, message_per_peer=96, stored=256),
    "paillier": _Rates(stock=1.25, message=288, message_per_peer=96, stored=256),
}
# The links' buffers, and the run's own records.
FIXED_MEMORY = 2 << 20
# A wire's value, and the copies and indices that working on it takes.
_LIVE_ELEMENT = 48
# An element whose commitment is materialised: the decoded point, its two ρ's and its offset.
MATERIALISED_ELEMENT = 256
_GATE = 768
# An output element exists as a Python number, as JSON, sealed, and in the response to the client.
_OUTPUT_ELEMENT = 640
# bgw makes all its random bits before the first layer, from signs that it deals a block at a time.
_BGW_BLOCK_BITS = 2**19


def run_memory(
    schedule: Schedule, protocol: ProtocolName, parties: int, needs: Mapping[Kind, int], traffic: int
) -> int:
    """Return the estimate. `needs` is the run's stock, and `traffic` bounds the bytes that it sends to one peer."""
    rates, layers = _RATES[protocol], schedule.layers
    inputs = total_size([entry.wire for entry in schedule.inputs])
    proved = sum(entry.range_proof.count for entry in schedule.inputs if entry.range_proof)
    outputs = total_size([out.wire for out in schedule.outputs])
    stored = total_size([port.wire for port in (*schedule.loads, *schedule.stores)])
    messages = [inputs, outputs, *(2 * total_size(layer.products) + total_size(layer.openings) for layer in layers)]
    # orlandi materialises the commitments of a value that is stored or checked repeatedly, and of all its ancestors.
    materialises = protocol == "orlandi" and (
        bool(schedule.stores) or sum(bool(layer.openings) for layer in layers) > 1
    )
    drawn = 0
    if protocol == "bgw":
        drawn = sum(total_size(layer.randoms) + total_size(layer.bits) for layer in layers)
        bits = sum(total_size(layer.bits) for layer in layers)
        messages += [drawn - bits, min(bits, _BGW_BLOCK_BITS) * parties // 2]
    elif protocol != "paillier":
        messages.append(2 * proved)
    return (
        FIXED_MEMORY
        + _GATE * len(schedule.uses)
        + _LIVE_ELEMENT * (schedule.peak_elements + inputs)
        + MATERIALISED_ELEMENT * schedule.peak_elements * materialises
        + ELEMENT_BYTES * drawn
        + int(rates.stock * sum(count * item_bytes(protocol, kind) for kind, count in needs.items()))
        + (rates.message + rates.message_per_peer * (parties - 1)) * max(messages)
        + rates.stored * stored
        + (rates.history * sum(wire.size for layer in layers for wire in layer) if rates.history else 0)
        + traffic * (parties - 1) * rates.asynchronous
        + _OUTPUT_ELEMENT * outputs
    )


def transcript_memory(schedule: Schedule) -> int:
    """Return what a transcript adds: the buffers of its files, and the steps and weights of its check."""
    widest = max(total_size(layer.products) for layer in schedule.layers)
    return (32 << 20) + _GATE * len(schedule.uses) + _LIVE_ELEMENT * (schedule.peak_elements + 8 * widest)


def size_text(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
