"""What the parties to an export consent to, and the stock that it spends."""

from typing import Any, Literal

from pydantic import ValidationError

from triplemint.common.errors import InvalidInput, TooLarge, explain
from triplemint.common.mpc.hashing import digest
from triplemint.common.stock import DEFAULT_TIMEOUT, MAX_COUNT, Amount, Kind, Seconds, StockSpec
from triplemint.online.export.mp_spdz import SPARES, Item

# The stock triples that one item spends. An input mask spends as many for each party.
TRIPLES_SPENT: dict[Item, int] = {"triples": 4, "bits": 1, "inputs": 1, "inverses": 3}


class ExportRequest(StockSpec):
    """All parties must send the same, except for `timeout`. `inputs` counts the masks of each party."""

    # The stock of the other protocols tolerates fewer cheaters than SPDZ does.
    protocol: Literal["orlandi"] = "orlandi"
    triples: Amount = 0
    bits: Amount = 0
    inputs: Amount = 0
    inverses: Amount = 0
    timeout: Seconds = DEFAULT_TIMEOUT

    @property
    def spec(self) -> StockSpec:
        return StockSpec(protocol=self.protocol, security=self.security, insecure=self.insecure)

    @property
    def counts(self) -> dict[Item, int]:
        """The items to export, spares included. A kind that was not asked for is left out."""
        return {item: asked + spares for item, spares in SPARES.items() if (asked := getattr(self, item))}

    @property
    def options(self) -> str:
        """The counts as they are given on the command line."""
        return " ".join(f"--{item} {getattr(self, item)}" for item in self.counts)

    @property
    def digest(self) -> bytes:
        return digest("export", "mp-spdz", self.options)

    def needs(self, parties: int) -> dict[Kind, int]:
        """Return the stock to reserve, or raise if no computation may take so much. The random is the MAC key."""
        triples = sum(count * triples_spent(item, parties) for item, count in self.counts.items())
        needs: dict[Kind, int] = {"triple": triples, "random": 1, "bit": self.counts.get("bits", 0)}
        if (items := sum(needs.values())) > MAX_COUNT:
            detail = f"the export needs {items:,} items of stock, and a computation may take {MAX_COUNT:,}."
            raise TooLarge(detail, hint="split the program, and make an export for each part.")
        return needs


def triples_spent(item: Item, parties: int) -> int:
    return TRIPLES_SPENT[item] * (parties if item == "inputs" else 1)


def export_request(**fields: Any) -> ExportRequest:
    """Build a request from untrusted fields, or raise `InvalidInput`."""
    hint = "give the numbers of triples, bits, inputs and inverses that MP-SPDZ's compiler prints."
    try:
        request = ExportRequest.model_validate(fields)
    except ValidationError as problems:
        about_counts = any(problem["loc"][0] in SPARES for problem in problems.errors())
        other_hint = "docs/guide/mp-spdz.md describes an export. It uses only orlandi stock."
        raise InvalidInput(explain(problems.errors()), hint=hint if about_counts else other_hint) from None
    if not request.counts:
        raise InvalidInput("there is nothing to export.", hint=hint)
    return request
