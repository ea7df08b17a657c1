"""Users' text as C strings, comments and identifiers, none of which it can break out of."""

import re
from collections.abc import Iterable

_LONGEST = 60


def string(text: str) -> str:
    """A literal of the text's UTF-8, with NUL as the bytes C0 80 so that it does not end early.

    Octal escapes end after three digits, unlike hexadecimal ones. A ? may begin a trigraph.
    """
    encoded = text.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % ord(found[0]), encoded)
    return f'"{escaped.decode()}"'


def comment(text: str) -> str:
    """With _ for whatever could end a comment, begin another, join lines or hide from a reader."""
    return re.sub(r"[^ -~]|[*?\\]", "_", text[: 3 * _LONGEST]) + " "


def prefix(stem: str) -> str:
    """What a file's public names begin with."""
    word = _word(stem).lower()
    return word if re.match("[a-z]", word) else "policy"


def identifiers(names: Iterable[str]) -> list[str]:
    """A distinct word in capitals for each name."""
    found: dict[str, None] = {}
    for index, name in enumerate(names):
        word = _word(name).upper() or str(index)
        while word in found:
            word += f"_{index}"
        found[word] = None
    return list(found)


def _word(text: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "_", text[:_LONGEST]).strip("_")
