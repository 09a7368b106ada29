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
from triplemint.common.stock import CHUNK_ITEMS, SHARING_BYTES, Kind, ProtocolName
from triplemint.online.backends.dgkn import BLOCK as DGKN_BLOCK
from triplemint.online.compiler.schedule import Schedule, total_size
from triplemint.online.history_estimate import history_memory


class _Rates(NamedTuple):
    """The memory that one protocol uses beyond the values of the wires."""

    # A multiple of the packed size of the stock that one layer draws.
    stock: int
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
# Freed memory that the allocator keeps for reuse, at most.
_FREED_BYTES = 256 << 20
# An output element exists as a Python number, as JSON, sealed, and in the response to the client.
_OUTPUT_ELEMENT = 640
# bgw makes its random bits from signs that it deals a block at a time.
_BGW_BLOCK_BITS = 2**19
# A pair of a range proof: its two factors, their parts, and their weights or their product.
_PROVED_PAIR = 192
# orlandi keeps the commitments that one check has decoded for the next.
_DECODED_POINT, _DECODED_POINTS = 128, 2**20


def run_memory(
    schedule: Schedule, protocol: ProtocolName, parties: int, needs: Mapping[Kind, int], traffic: int
) -> int:
    """Return the estimate. `needs` is the run's stock, and `traffic` bounds the bytes that it sends to one peer."""
    inputs = total_size([entry.wire for entry in schedule.inputs])
    working = max(_input_phase(schedule, protocol, parties), _layers(schedule, protocol, parties))
    return (
        FIXED_MEMORY
        + _GATE * len(schedule.uses)
        + _LIVE_ELEMENT * inputs
        + _buffers(protocol, parties, needs, traffic)
        + working
        + min(working // 2, _FREED_BYTES)
        + _RATES[protocol].stored * total_size([port.wire for port in (*schedule.loads, *schedule.stores)])
        + _OUTPUT_ELEMENT * total_size([out.wire for out in schedule.outputs])
    )


def _buffers(protocol: ProtocolName, parties: int, needs: Mapping[Kind, int], traffic: int) -> int:
    """Return what is held throughout the run. It stops growing once the run is a few layers long."""
    stock = {kind: (count, item_bytes(protocol, kind)) for kind, count in needs.items() if count}
    held = sum(size * min(count, 2 * CHUNK_ITEMS) for count, size in stock.values())
    if protocol == "orlandi":
        held += _DECODED_POINT * min(2 * needs["triple"] + sum(needs.values()), _DECODED_POINTS)
    if protocol == "dgkn":
        # Its stock, and the frames to and from each peer, wait in queues that overflow to disk.
        queues = [count * size for count, size in stock.values()] + [traffic] * 2 * (parties - 1)
        held += sum(min(size, IN_MEMORY_BYTES) for size in queues)
    return held


def _input_phase(schedule: Schedule, protocol: ProtocolName, parties: int) -> int:
    """Return the peak while the inputs are shared and their ranges are proved."""
    rates, inputs = _RATES[protocol], total_size([entry.wire for entry in schedule.inputs])
    proved = sum(entry.range_proof.count for entry in schedule.inputs if entry.range_proof)
    sharing = _message(rates, parties, inputs)
    if protocol == "orlandi":
        # An owner receives each peer's three shares of each mask, one peer at a time.
        sharing += 3 * SHARING_BYTES * inputs
        proving = 2 * SHARING_BYTES * inputs + _PROVED_PAIR * proved
    elif protocol == "dgkn":
        proving = _LIVE_ELEMENT * inputs + _PROVED_PAIR * proved
    else:
        return sharing
    block = min(proved, PROOF_BLOCK if protocol == "orlandi" else DGKN_BLOCK)
    return max(sharing, proving + 3 * item_bytes(protocol, "triple") * block + _message(rates, parties, 2 * block))


def _layers(schedule: Schedule, protocol: ProtocolName, parties: int) -> int:
    """Return the peak while the layers run."""
    rates, layers = _RATES[protocol], schedule.layers
    messages = [total_size([out.wire for out in schedule.outputs])]
    products = [total_size(layer.products) for layer in layers]
    # dgkn multiplies a wide layer in blocks, but copies all its factors first.
    at_once = [min(count, DGKN_BLOCK) for count in products] if protocol == "dgkn" else products
    messages += [2 * count + total_size(layer.openings) for count, layer in zip(at_once, layers, strict=True)]
    messages += [sum(group.size for group in layer.masks) for layer in layers]
    if protocol == "bgw":
        randoms = sum(total_size(layer.randoms) for layer in layers)
        bits = [total_size(layer.bits) for layer in layers]
        block = min(sum(bits), _BGW_BLOCK_BITS)
        messages += [randoms, block * parties // 2]
        stock = ELEMENT_BYTES * (randoms + 2 * (block + max(bits)))
    else:
        triple, single = item_bytes(protocol, "triple"), item_bytes(protocol, "bit")
        singles = [total_size(layer.randoms + layer.bits) for layer in layers]
        stock = rates.stock * max(triple * a + single * b for a, b in zip(at_once, singles, strict=True))
        stock += 3 * ELEMENT_BYTES * (max(products) - max(at_once))
    history = history_memory(schedule) if protocol == "orlandi" else 0
    return _LIVE_ELEMENT * schedule.peak_elements + stock + history + _message(rates, parties, max(messages))


def _message(rates: _Rates, parties: int, elements: int) -> int:
    return (rates.message + rates.message_per_peer * (parties - 1)) * elements


def transcript_memory(schedule: Schedule) -> int:
    """Return what a transcript adds: the buffers of its files, and the steps and weights of its check."""
    widest = max(total_size(layer.products) for layer in schedule.layers)
    return (32 << 20) + _GATE * len(schedule.uses) + _LIVE_ELEMENT * (schedule.peak_elements + 8 * widest)


def size_text(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"
