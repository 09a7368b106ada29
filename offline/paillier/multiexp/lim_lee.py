"""Lim and Lee's comb, for bases that are fixed: the table holds most of the squarings.

An exponent of b bits is written as k rows of a = ⌈b/k⌉ bits, and each row is cut into v blocks. For each block, the
table has the product of g^(2^(i·a + block's start)) over every set of rows i. The k bits of a column pick one entry.
That leaves a/v squarings, which the bases share, and a products for each base.
"""

from collections.abc import Iterator, Sequence

from triplemint.offline.paillier.multiexp.method import Method, Residue, Step


class LimLee(Method):
    def __init__(self, bases: Sequence[int], modulus: int, bits: int, k: int, blocks: int = 2) -> None:
        if blocks < 1:
            raise ValueError("a comb needs at least one block")
        self._blocks = blocks
        super().__init__(bases, modulus, bits, k)

    @property
    def entries(self) -> int:
        return len(self.bases) * self._blocks * ((1 << self.k) - 1)

    def _build(self) -> None:
        self._block_bits = -(-self.bits // (self.k * self._blocks))
        self._combs = [self._comb(base) for base in self.bases]

    def _comb(self, base: Residue) -> list[list[Residue]]:
        """Return, for each block, the entry of each set of rows."""
        teeth = [base]
        while len(teeth) < self.k * self._blocks:
            teeth.append(self._squared(teeth[-1], self._block_bits))
        comb = []
        for block in range(self._blocks):
            entries: list[Residue] = [1]
            for tooth in teeth[block :: self._blocks]:
                entries += [entry * tooth % self.modulus for entry in entries]
            comb.append(entries)
        return comb

    def _vartime_steps(self, exponents: Sequence[int]) -> Iterator[Step]:
        row_bits = self._blocks * self._block_bits
        for comb, exponent in zip(self._combs, exponents, strict=True):
            # The string starts at the highest row and column, so every `row_bits`-th digit belongs to one column.
            digits = f"{exponent:0{self.k * row_bits}b}"
            for column in range(row_bits):
                if rows := int(digits[row_bits - 1 - column :: row_bits], 2):
                    block, position = divmod(column, self._block_bits)
                    yield position, comb[block][rows]
