"""A job, and the plan that cuts it into batches.

A batch makes K = buckets·bucket_size + tested candidates, reveals `tested` of them, and distils the rest in buckets,
each of which hides up to `tolerated` leaky candidates. These documents only bound their fields: whether a plan is
sound is for `planner.verify_plan` to say.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, FieldSerializationInfo, field_serializer, field_validator, model_validator

from triplemint.common.errors import InvalidInput
from triplemint.common.stock import DEFAULT_PROTOCOL, MAX_COUNT, MAX_SECURITY, Document, Grade, Kind, ProtocolName

Distillation = Literal["packed", "paper"]
Generator = Literal["hyper", "prss"]
KeyBits = Literal[1024, 2048, 3072, 4096]
PaillierVariant = Literal["subgroup", "main"]

INSECURE_KEY_BITS = 1024
MAX_BATCH_ITEMS = 65_536
# Items of bare shares are a quarter of the size, and need no candidates beside them.
MAX_PLAIN_BATCH_ITEMS = 262_144
MAX_PLAN_ENTRIES = 4

# The options of each protocol that has stock. In a job's JSON, the other options are null.
OPTIONS: dict[ProtocolName, tuple[str, ...]] = {
    "orlandi": ("distillation", "key_bits", "paillier"),
    "dgkn": ("generator",),
    "paillier": ("key_bits", "paillier"),
}

Size = Annotated[int, Field(strict=True, ge=0, le=MAX_BATCH_ITEMS)]


def require_stock(grade: Grade) -> None:
    """Raise `InvalidInput` unless there can be stock of this grade."""
    if grade.protocol not in OPTIONS:
        raise InvalidInput(f"{grade.protocol} needs no stock.", hint="run the program without ordering any.")
    if grade.insecure and "key_bits" not in OPTIONS[grade.protocol]:
        raise InvalidInput(
            f"{grade.protocol} has no keys to shorten, so no insecure stock.", hint="leave insecure out."
        )


class JobSpec(Grade):
    """An order for stock."""

    count: int = Field(strict=True, ge=1, le=MAX_COUNT, description="Items to make. A job may end a little above it.")
    kind: Kind = Field("triple", description="What to make. A bit costs about one triple; a random costs far less.")
    distillation: Distillation = Field(
        "packed", description="`packed` takes many triples from a bucket; `paper` takes one, at several times the cost."
    )
    key_bits: KeyBits = Field(2048, description="The size of the Paillier moduli. 1024 needs `insecure`.")
    paillier: PaillierVariant = Field("subgroup", description="The Paillier variant. `subgroup` is the faster.")
    generator: Generator | None = Field(
        None, description="For dgkn. `prss` serves up to 16 parties. The default is the faster for the cluster."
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
        foreign = sorted({option for options in OPTIONS.values() for option in options}.difference(own))
        if given := [option for option in foreign if fields.get(option) is not None]:
            raise ValueError(f"{protocol} has no {given[0]} to choose: leave the field out")
        return {name: value for name, value in fields.items() if name not in foreign}

    @field_serializer("distillation", "key_bits", "paillier")
    def _null_if_foreign(self, value: str | int, info: FieldSerializationInfo) -> str | int | None:
        return value if info.field_name in OPTIONS[self.protocol] else None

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


class BatchPlan(Document):
    """`repeat` batches of one shape. Without cut-and-choose, only `repeat` and `outputs` are not 0."""

    repeat: int = Field(strict=True, ge=1, le=MAX_COUNT, description="How many batches have this shape.")
    buckets: Size = Field(description="Buckets into which the untested candidates are dealt.")
    bucket_size: Size = Field(description="Candidates in a bucket.")
    tolerated: Size = Field(description="Leaky candidates that a bucket can hold without harm.")
    tested: Size = Field(description="Candidates that are revealed, checked and discarded.")
    outputs: int = Field(strict=True, ge=1, le=MAX_PLAIN_BATCH_ITEMS, description="Items that one such batch yields.")

    @property
    def candidates(self) -> int:
        return self.buckets * self.bucket_size + self.tested


class Plan(Document):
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
        """The shape of the batch at `position`, for 0 <= position < batch_count."""
        start = 0
        for entry in self.batches:
            if start <= position < start + entry.repeat:
                return entry
            start += entry.repeat
        raise IndexError(f"there is no batch {position} in a plan of {start}")
