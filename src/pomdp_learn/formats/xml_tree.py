"""XML as a small tree whose elements know their lines. No entity is ever expanded or fetched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.parsers import expat

from pomdp_learn.core import limits
from pomdp_learn.core.errors import LimitError, PomdpError

_ELEMENTS, _DEPTH = 5_000_000, 100
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(slots=True)
class Element:
    """`text` is all that stands directly inside the element, without its outer white space."""

    tag: str
    line: int
    attributes: dict[str, str] | None
    text: str = ""
    children: Sequence["Element"] = ()

    def get(self, attribute: str, default: str = "") -> str:
        return (self.attributes or {}).get(attribute, default).strip()

    def error(self, cause: object, kind: type[PomdpError] = PomdpError) -> PomdpError:
        return kind(f"line {self.line}: {cause}")

    def descendants(self) -> Iterator["Element"]:
        """This element and all inside it, in the file's order."""
        yield self
        for child in self.children:
            yield from child.descendants()

    def all(self, *tags: str) -> Sequence["Element"]:
        """The children, which must each have one of these tags."""
        for child in self.children:
            if child.tag not in tags:
                wanted = ", ".join(f"<{tag}>" for tag in tags)
                raise child.error(f"<{self.tag}> may hold {wanted}, but not <{child.tag[:40]}>")
        return self.children

    def optional(self, *tags: str) -> "Element | None":
        """The child with one of these tags, if there is one. There must not be two."""
        found = [child for child in self.children if child.tag in tags]
        if len(found) > 1:
            raise found[1].error(f"<{self.tag}> has a second <{found[1].tag}>")
        return found[0] if found else None

    def one(self, *tags: str) -> "Element":
        """The only child with one of these tags."""
        if (child := self.optional(*tags)) is None:
            raise self.error(f"<{self.tag}> needs " + " or ".join(f"<{tag}>" for tag in tags))
        return child


def is_xml(content: bytes) -> bool:
    return content.removeprefix(_BYTE_ORDER_MARK).lstrip().startswith(b"<")


def parse_xml(content: bytes) -> Element:
    """The root element. An error begins with its line."""
    # Other solvers allow blank lines before the declaration, which XML itself does not.
    document = content.removeprefix(_BYTE_ORDER_MARK).lstrip()
    blank_lines = content.count(b"\n", 0, len(content) - len(document))
    parser, roots, count = expat.ParserCreate(), list[Element](), 0
    opened: list[tuple[list[Element], list[str]]] = [(roots, [])]  # children and pieces of text

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        limits.check_limit("XML elements", count, _ELEMENTS)
        limits.check_limit("levels of XML", len(opened), _DEPTH)
        line = parser.CurrentLineNumber + blank_lines
        opened[-1][0].append(Element(tag, line, attributes or None))
        opened.append(([], []))

    def end(_: str) -> None:
        children, pieces = opened.pop()
        element = opened[-1][0][-1]
        element.text, element.children = "".join(pieces).strip(), children or ()

    def refuse_doctype(*_: object) -> None:
        raise PomdpError("it declares a document type, whose entities could expand without limit")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: opened[-1][1].append(text)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        kind = LimitError if isinstance(error, LimitError) else PomdpError
        line = parser.CurrentLineNumber + blank_lines
        raise kind(f"line {line}: the XML cannot be read: {cause}") from None
    return roots[0]
