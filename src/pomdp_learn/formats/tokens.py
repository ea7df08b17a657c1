"""A .pomdp file as a stream of tokens that can name the line of any of them."""

import re
from collections.abc import Iterator
from itertools import islice

from pomdp_learn.core.errors import PomdpError

END = ""
_TOKEN = re.compile(r"#[^\n]*|(:|\*|[^\s:*#]+)")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def is_number(token: str) -> bool:
    return _NUMBER.fullmatch(token) is not None


def is_index(token: str) -> bool:
    return token.isascii() and token.isdigit() and len(token) < 100


def decoded(content: bytes) -> str:
    """A model or policy file's text, with every line ending as a newline."""
    if b"\0" in content:
        raise PomdpError("this is not UTF-8 text; save it as UTF-8")
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def in_file(path: object, error: PomdpError) -> PomdpError:
    """The same error, as "FILE, line N: cause" or "FILE: cause"."""
    return type(error)(f"{path}{',' if str(error).startswith('line ') else ':'} {error}")


class Tokens:
    """`current` is the next token to be taken, and `following` is the one after it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._stream = (match[1] for match in self._matches())
        self.position = 0
        self.current, self.following = next(self._stream, END), next(self._stream, END)

    def take(self) -> str:
        token = self.current
        self.current, self.following = self.following, next(self._stream, END)
        self.position += 1
        return token

    def skip(self, token: str) -> bool:
        """Take the next token if it is this one."""
        return self.current == token and bool(self.take())

    def at_number(self) -> bool:
        return is_number(self.current) or (self.current in ("-", "+") and is_number(self.following))

    def number(self) -> float:
        if not self.at_number():
            raise self.unexpected("a number")
        text = self.take()
        value = float(text + self.take().lstrip("+-") if text in ("-", "+") else text)
        if abs(value) > 1e100:
            raise self.error("the number is too large", self.position - 1)
        return value

    def unexpected(self, wanted: str) -> PomdpError:
        found = repr(self.current[:40]) if self.current else "the end of the file"
        hint = " (write decimals with a point, and no commas)" if "," in self.current else ""
        return self.error(f"expected {wanted}, found {found}{hint}")

    def error(
        self, cause: object, position: int | None = None, kind: type[PomdpError] = PomdpError
    ) -> PomdpError:
        match = next(
            islice(self._matches(), self.position if position is None else position, None), None
        )
        line = self._text.count("\n", 0, match.start() if match else len(self._text.rstrip())) + 1
        return kind(f"line {line}: {cause}")

    def _matches(self) -> Iterator[re.Match[str]]:
        return (match for match in _TOKEN.finditer(self._text) if match[1])
