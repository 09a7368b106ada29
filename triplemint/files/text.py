"""Decodes text files."""

from triplemint.common.errors import InvalidInput


def decode(source: str, data: bytes) -> str:
    """Decode by the byte-order mark. Without one, try UTF-8 and then Windows-1252."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup if data else ""
    if text is None or "\0" in text[:8]:
        raise InvalidInput(
            f"{source} is not text, or is UTF-16 or UTF-32 without a byte-order mark.",
            hint='save it in UTF-8, which a spreadsheet calls "CSV UTF-8".',
        )
    return text
