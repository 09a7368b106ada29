"""A job, and the plan that cuts it into batches.

These models only bound their fields. Whether a plan is sound is decided by the planner of the job's preprocessor.
"""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, FieldSerializationInfo, field_serializer, field_validator, model_validator

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import (
    DEFAULT_PROTOCOL,
    MAX_COUNT,
    MAX_SECURITY,
    Kind,
    ProtocolName,
    StockSpec,
    StrictModel,
)

Distillation = Literal["packed", "paper"]
Generator = Literal["paillier", "lattice", "hyper", "prss"]
KeyBits = Literal[1024, 2048, 3072, 4096]
PaillierVariant = Literal["subgroup", "main"]

INSECURE_KEY_BITS = 1024
MAX_BATCH_ITEMS = 65_536
# Items without commitments are a quarter of the size, and need no candidates beside them.
MAX_PLAIN_BATCH_ITEMS = 262_144
MAX_PLAN_ENTRIES = 4

_PAILLIER_OPTIONS = ("distillation", "key_bits", "paillier")
# The options of each protocol that has stock. In a job's JSON, the options that do not apply to it are null.
OPTIONS: dict[ProtocolName, tuple[str, ...]] = {
    "orlandi": ("generator", *_PAILLIER_OPTIONS),
    "dgkn": ("generator",),
    "paillier": ("key_bits", "paillier"),
}
GENERATORS: dict[ProtocolName, tuple[Generator, ...]] = {"orlandi": ("paillier", "lattice"), "dgkn": ("hyper", "prss")}

Size = Annotated[int, Field(strict=True, ge=0, le=MAX_BATCH_ITEMS)]


def require_stock(spec: StockSpec) -> None:
    """Raise `InvalidInput` unless stock that meets `spec` can be made."""
    if spec.protocol not in OPTIONS:
        raise InvalidInput(f"{spec.protocol} needs no stock.", hint="run the program without ordering any.")
    if spec.insecure and "key_bits" not in OPTIONS[spec.protocol]:
        raise InvalidInput(f"{spec.protocol} has no keys to shorten, so no insecure stock.", hint="leave insecure out.")


class JobSpec(StockSpec):
    """An order for stock."""

    count: int = Field(strict=True, ge=1, le=MAX_COUNT, description="Items to make. A job may end a little above it.")
    kind: Kind = Field("triple", description="What to make. A bit costs about one triple; a random costs far less.")
    distillation: Distillation = Field(
        "packed", description="`packed` takes many triples from a bucket; `paper` takes one, at several times the cost."
    )
    key_bits: KeyBits = Field(2048, description="The size of the Paillier moduli. 1024 needs `insecure`.")
    paillier: PaillierVariant = Field("subgroup", description="The Paillier variant. `subgroup` is the faster.")
    generator: Generator | None = Field(
        None,
        description="For orlandi, `paillier` or `lattice`. The default is `lattice` if every party's settings choose "
        "it, unless the job names an option of `paillier` or asks for over 110 bits. "
        "For dgkn, `hyper` or `prss` (up to 16 parties). The default is the faster for the cluster.",
    )

    @model_validator(mode="before")
    @classmethod
    def _only_the_protocols_options(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        protocol = fields.get("protocol", DEFAULT_PROTOCOL)
        own = next((options for name, options in OPTIONS.items() if name == protocol), None)
        if own is None:
            return fields
        unused = sorted({option for options in OPTIONS.values() for option in options}.difference(own))
        if given := [option for option in unused if fields.get(option) is not None]:
            raise ValueError(f"{protocol} has no {given[0]} to choose: leave the field out")
        kept = {name: value for name, value in fields.items() if name not in unused}
        return _with_implied_generator(kept) if protocol == "orlandi" else kept

    @field_serializer(*_PAILLIER_OPTIONS)
    def _null_if_unused(self, value: str | int, info: FieldSerializationInfo) -> str | int | None:
        if self.protocol == "orlandi":
            return value if self.generator == "paillier" else None
        return value if info.field_name in OPTIONS[self.protocol] else None

    @model_validator(mode="after")
    def _generator_is_the_protocols(self) -> Self:
        if self.generator is not None and self.generator not in (known := GENERATORS[self.protocol]):
            raise ValueError(f"{self.protocol} has no generator {self.generator}: choose {' or '.join(known)}")
        return self

    @model_validator(mode="after")
    def _has_stock(self) -> Self:
        try:
            require_stock(self)
        except InvalidInput as problem:
            raise ValueError(f"{problem.detail.removesuffix('.')}: {problem.hint}") from None
        return self

    @field_validator("key_bits", mode="before")
    @classmethod
    def _whole_key_bits(cls, value: object) -> object:
        # A Literal cannot be made strict, and would take 2048.0 for 2048.
        if isinstance(value, float):
            raise ValueError("key_bits must be an integer: 1024, 2048, 3072 or 4096")
        return value

    @model_validator(mode="after")
    def _short_keys_are_insecure(self) -> Self:
        if self.key_bits == INSECURE_KEY_BITS and not self.insecure:
            raise ValueError(
                "1024-bit Paillier keys are too short to be safe: use key_bits 2048 or more, "
                "or set insecure: true to make stock for benchmarks"
            )
        return self


def _with_implied_generator(fields: dict[str, object]) -> dict[str, object]:
    """Set the generator of an `orlandi` job to `paillier` if the job names an option that only that generator has."""
    given = {name: value for name, value in fields.items() if value is not None or name not in _PAILLIER_OPTIONS}
    named = [name for name in _PAILLIER_OPTIONS if name in given] + ["insecure"] * (given.get("insecure") is True)
    if named and given.get("generator") == "lattice":
        raise ValueError(
            f"the generator lattice has no {named[0]} to choose: leave it out, or use the generator paillier"
        )
    return given | {"generator": given.get("generator") or "paillier"} if named else given


class BatchPlan(StrictModel):
    """`repeat` batches, each of which yields `outputs` items. The other fields are 0 unless there is cut-and-choose."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    repeat: int = Field(strict=True, ge=1, le=MAX_COUNT, description="How many batches have this shape.")
    buckets: Size = Field(0, description="Buckets into which the untested candidates are dealt.")
    bucket_size: Size = Field(0, description="Candidates in a bucket.")
    tolerated: Size = Field(0, description="Leaky candidates that a bucket can hold without harm.")
    tested: Size = Field(0, description="Candidates that are revealed, checked and discarded.")
    outputs: int = Field(strict=True, ge=1, le=MAX_PLAIN_BATCH_ITEMS, description="Items that one such batch yields.")

    @property
    def candidates(self) -> int:
        """The candidates that cut-and-choose starts from."""
        return self.buckets * self.bucket_size + self.tested


class Plan(StrictModel):
    """The batches of a job, in the order in which they are numbered."""

    batches: list[BatchPlan] = Field(min_length=1, max_length=MAX_PLAN_ENTRIES)
    security_bits: float = Field(
        strict=True, ge=0, le=MAX_SECURITY, description="The statistical security of the weakest batch."
    )

    @property
    def outputs(self) -> int:
        return sum(entry.repeat * entry.outputs for entry in self.batches)

    @property
    def batch_count(self) -> int:
        return sum(entry.repeat for entry in self.batches)

    def batch(self, position: int) -> BatchPlan:
        """Return the shape of the batch at `position`, for 0 <= position < batch_count."""
        start = 0
        for entry in self.batches:
            if start <= position < start + entry.repeat:
                return entry
            start += entry.repeat
        raise IndexError(f"there is no batch {position} in a plan of {start}")
