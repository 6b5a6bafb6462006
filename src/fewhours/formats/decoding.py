"""Decoding of transcript files as text or as XML."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from fewhours.errors import UserError
from fewhours.fileio.reading import read_text

PREFIX_BYTES = 4096

_XML_ENCODING = re.compile(r"""\s*<\?xml[^>]*encoding=["']([\w.:-]+)""")
_INVALID_XML_CHARACTER = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def decode_file(path: Path, encoding: str | None) -> str:
    """Use `encoding` only if the file is not valid UTF-8, because one corpus can contain both."""
    try:
        return read_text(path)
    except UserError as error:
        if error.code != "invalid_encoding" or encoding is None:
            raise
    return read_text(path, encoding)


def read_prefix(path: Path) -> str:
    """Return the ASCII characters among the first bytes of a file, which identify its format."""
    try:
        with path.open("rb", buffering=0) as stream:
            prefix = stream.read(PREFIX_BYTES)
    except OSError as error:
        raise UserError(
            f"cannot be read ({error.strerror}). Check the path and the file.",
            code="unreadable_file",
            path=path,
        ) from None
    return prefix.replace(b"\0", b"").decode("ascii", "ignore").replace("\r\n", "\n").replace("\r", "\n")


def parse_xml(
    path: Path, encoding: str | None, root_tag: str, application: str
) -> tuple[Element, dict[Element, int]]:
    """Return the root element and each element's line number. Errors name `application` as the remedy."""
    declaration = _XML_ENCODING.match(read_prefix(path))
    if declaration and not declaration[1].lower().startswith("utf"):
        encoding = encoding or declaration[1]
    text = _INVALID_XML_CHARACTER.sub(" ", decode_file(path, encoding)).lstrip()
    builder, parser = TreeBuilder(), expat.ParserCreate()
    line_numbers: dict[Element, int] = {}

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        line_numbers[builder.start(tag, attributes)] = parser.CurrentLineNumber

    parser.buffer_text = True
    parser.StartElementHandler = start_element
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise UserError(
            f"invalid XML ({expat.ErrorString(error.code)}). Save the file again from {application}.",
            code="invalid_xml",
            path=path,
            line=error.lineno,
        ) from None
    root = builder.close()
    if root.tag != root_tag:
        raise UserError(
            f"the root element is <{root.tag:.60}>, but {application} writes <{root_tag}>. Check the suffix.",
            code="unexpected_xml_root",
            path=path,
            line=line_numbers[root],
        )
    return root, line_numbers
