"""Decodes text files."""

import codecs
import re

from triplemint.common.errors import InvalidInput

# Other encodings, read as Windows-1252, give symbols or runs of accented letters.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{3}|[^\x00-\x7f\xa0\xc0-\xffŠšŽžŒœ\u2019\u2013]")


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


def is_unicode(data: bytes, text: str) -> bool:
    """Return whether `decode` read this text as Unicode. Otherwise Windows-1252 was only a guess."""
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) or data.endswith(
        text.encode()
    )


def looks_western(text: str) -> bool:
    return not _NOT_WESTERN.search(text)
