"""Sizes wide masks, and sorts them into the groups that are range-checked together.

A wide mask of w bits is a sum T = Σ t_i, where each party draws its t_i below 2^w. It stands in for the high bits of a
statistical mask, which no circuit reads one by one. A cheater's t_i can be anything, so `orlandi` checks each group of
masks with blinders of W bits. That proves only |T| < n·2^(W + 1) for n parties, and a circuit must have room for it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from triplemint.common.stock import MAX_PARTIES
from triplemint.online.compiler.circuit import Circuit, Wire

# The rows of a group's check. A mask beyond the bound passes each with probability at most 1/2.
CHECK_ROWS = 128
# Masks are made ahead of their use, in batches of about this many. A batch costs two rounds.
_BATCH = 1 << 16
# A group's check pays for its randoms and rounds if the group replaces this many stored bits.
_BREAK_EVEN_BITS = 8 * CHECK_ROWS


def blinder_bits(bits: int, count: int, security: int) -> int:
    """Return W, such that all rows together hide `count` masks of up to `bits` bits to within 2^−security."""
    return bits + (count - 1).bit_length() + security + (CHECK_ROWS - 1).bit_length()


def proven_bits(bits: int, count: int, security: int) -> int:
    """Return b, such that a checked mask has |T| < 2^b − 2^W in a cluster of any size."""
    return blinder_bits(bits, count, security) + 1 + MAX_PARTIES.bit_length()


class WideMask(Wire):
    """Fresh masks of `bits` bits. The circuit is correct for any values whose proven bits are at most `room`."""

    __slots__ = ("bits", "room")

    def __init__(self, circuit: Circuit, size: int, bits: int, room: int) -> None:
        assert proven_bits(bits, size, circuit.security) <= room
        super().__init__(circuit, "mask", (), size, True)
        self.bits = bits
        self.room = room


@dataclass
class MaskGroup:
    """Wide masks that share a check. `bits` is that of the widest, and `room` that of the most constrained."""

    security: int
    room: int
    bits: int = 0
    size: int = 0
    wires: list[WideMask] = field(default_factory=list)

    @property
    def blinder_bits(self) -> int:
        return blinder_bits(self.bits, self.size, self.security)

    def admit(self, wire: WideMask) -> bool:
        """Add a mask, unless the check would then prove too little for some member. Return whether it was added."""
        bits, size, room = max(self.bits, wire.bits), self.size + wire.size, min(self.room, wire.room)
        if proven_bits(bits, size, self.security) > room:
            return False
        self.bits, self.size, self.room = bits, size, room
        self.wires.append(wire)
        return True


def batches(masks: Sequence[Sequence[WideMask]], security: int) -> dict[int, list[MaskGroup]]:
    """Given the masks that each layer needs, return the groups to make, by the number of the layer that makes them."""
    pending: dict[int, list[WideMask]] = {}
    start, size = 0, _BATCH
    for number, wires in enumerate(masks):
        if wires and size >= _BATCH:
            start, size = number, 0
        if wires:
            pending.setdefault(start, []).extend(wires)
            size += sum(wire.size for wire in wires)
    return {number: _grouped(wires, security) for number, wires in pending.items()}


def repay_their_checks(groups: Sequence[MaskGroup]) -> bool:
    replaced = sum(wire.size * wire.bits for group in groups for wire in group.wires)
    return bool(groups) and replaced >= _BREAK_EVEN_BITS * len(groups)


def _grouped(wires: Iterable[WideMask], security: int) -> list[MaskGroup]:
    groups: list[MaskGroup] = []
    for wire in sorted(wires, key=lambda wire: wire.bits):
        if not groups or not groups[-1].admit(wire):
            groups.append(MaskGroup(security, wire.room, wire.bits, wire.size, [wire]))
    return groups
