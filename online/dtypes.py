"""The types that a program gives its inputs."""

from dataclasses import dataclass

from triplemint.common.errors import InvalidInput


@dataclass(frozen=True)
class FieldType:
    """Integers mod p, shown signed. They wrap, and have no order."""

    def __repr__(self) -> str:
        return "tm.Field"


Field = FieldType()
DType = FieldType


def dtype_from_json(document: object) -> DType:
    if document != {"type": "field"}:
        raise InvalidInput('"dtype" is not a known type.')
    return Field
