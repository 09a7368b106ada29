"""Estimate the memory that one run adds to an engine, from its schedule alone.

All figures are bytes. They follow what each back end holds, and are rounded up so that the estimate stays above what
tests/online/engine/test_memory.py measures in real processes.
"""

from collections.abc import Mapping
from typing import NamedTuple

from triplemint.common.algebra.field import ELEMENT_BYTES
from triplemint.common.pedersen.opening import PROOF_BLOCK
from triplemint.common.protocols import item_bytes
from triplemint.common.runtime.spill_queue import IN_MEMORY_BYTES
from triplemint.common.stock import CHUNK_ITEMS, KINDS, Kind, ProtocolName
from triplemint.online.compiler.schedule import Schedule, total_size
from triplemint.online.history_estimate import history_memory


class _Rates(NamedTuple):
    """The memory that one protocol uses beyond the values of the wires."""

    # A multiple of the packed size of the stock that one layer draws.
    stock: float
    # For each element in the largest message: once, and once more for each peer.
    message: int
    message_per_peer: int
    # For each element that is loaded or stored.
    stored: int


_RATES: dict[ProtocolName, _Rates] = {
    "orlandi": _Rates(stock=1, message=128, message_per_peer=96, stored=768),
    "dgkn": _Rates(stock=2, message=96, message_per_peer=64, stored=256),
    "bgw": _Rates(stock=0, message=96, message_per_peer=96, stored=256),
    "paillier": _Rates(stock=2, message=288, message_per_peer=96, stored=256),
}
# The links' buffers, and the run's own records.
FIXED_MEMORY = 2 << 20
# A wire's value, and the copies and indices that working on it takes.
_LIVE_ELEMENT = 48
_GATE = 768
# An output element exists as a Python number, as JSON, sealed, and in the response to the client.
_OUTPUT_ELEMENT = 640
# bgw makes its random bits from signs that it deals a block at a time.
_BGW_BLOCK_BITS = 2**19
# A pair of a range proof: its two factors, their parts, and their weights or their product.
_PROVED_PAIR = 192
# A product in one block of orlandi's range proof.
_PROOF_PRODUCT = 1536
# orlandi keeps the commitments that one check has decoded for the next.
_DECODED_POINT, _DECODED_POINTS = 128, 2**20


def run_memory(
    schedule: Schedule, protocol: ProtocolName, parties: int, needs: Mapping[Kind, int], traffic: int
) -> int:
    """Return the estimate. `needs` is the run's stock, and `traffic` bounds the bytes that it sends to one peer."""
    rates, layers = _RATES[protocol], schedule.layers
    inputs = total_size([entry.wire for entry in schedule.inputs])
    outputs = total_size([out.wire for out in schedule.outputs])
    stored = total_size([port.wire for port in (*schedule.loads, *schedule.stores)])
    messages = [inputs, outputs, *(2 * total_size(layer.products) + total_size(layer.openings) for layer in layers)]
    messages += [sum(group.size for group in layer.masks) for layer in layers]
    packed = {kind: item_bytes(protocol, kind) for kind in KINDS} if rates.stock else dict.fromkeys(KINDS, 0)
    drawn = max(
        packed["triple"] * total_size(layer.products) + packed["bit"] * total_size(layer.randoms + layer.bits)
        for layer in layers
    )
    # The last chunk of each kind is kept until it is used up.
    held = sum(packed[kind] * min(count, 2 * CHUNK_ITEMS) for kind, count in needs.items())
    proved = sum(entry.range_proof.count for entry in schedule.inputs if entry.range_proof)
    entering = 0
    if protocol == "orlandi":
        held += _DECODED_POINT * min(2 * needs["triple"] + sum(needs.values()), _DECODED_POINTS)
        entering = _PROVED_PAIR * proved + _PROOF_PRODUCT * min(proved, PROOF_BLOCK) + 3 * packed["random"] * inputs
        entering += rates.message_per_peer * (parties - 1) * 3 * inputs
        held += max(entering, history_memory(schedule))
    elif protocol == "dgkn":
        # Its stock, and the frames that wait for a slow party, are in queues that overflow to disk.
        queues = [*(packed[kind] * count for kind, count in needs.items()), *[traffic] * 2 * (parties - 1)]
        held += sum(min(size, IN_MEMORY_BYTES) for size in queues) + _PROVED_PAIR * proved
    elif protocol == "bgw":
        randoms = sum(total_size(layer.randoms) for layer in layers)
        block = min(sum(total_size(layer.bits) for layer in layers), _BGW_BLOCK_BITS)
        messages += [randoms, block * parties // 2]
        held += ELEMENT_BYTES * (randoms + 2 * (block + max(total_size(layer.bits) for layer in layers)))
    return (
        FIXED_MEMORY
        + _GATE * len(schedule.uses)
        + _LIVE_ELEMENT * (schedule.peak_elements + inputs)
        + held
        + int(rates.stock * drawn)
        + (rates.message + rates.message_per_peer * (parties - 1)) * max(messages)
        + rates.stored * stored
        + _OUTPUT_ELEMENT * outputs
    )


def transcript_memory(schedule: Schedule) -> int:
    """Return what a transcript adds: the buffers of its files, and the steps and weights of its check."""
    widest = max(total_size(layer.products) for layer in schedule.layers)
    return (32 << 20) + _GATE * len(schedule.uses) + _LIVE_ELEMENT * (schedule.peak_elements + 8 * widest)


def size_text(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
