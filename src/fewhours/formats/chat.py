"""CHAT transcripts of CLAN, CHILDES and TalkBank (.cha)."""

import re
from pathlib import Path

from fewhours.errors import UserError
from fewhours.formats.decoding import decode_file
from fewhours.formats.document import Annotation, Document, MediaLink, Tier
from fewhours.formats.markup import UNINTELLIGIBLE_MARKER

# A line that starts with whitespace continues the previous line.
_MAIN_LINE = re.compile(r"^\*([^\s:]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
_MEDIA_HEADER = re.compile(r"^@Media:[ \t]*([^,\n]+)", re.MULTILINE)
# Times in milliseconds. Early files also name the recording, and some editors display U+0015 as a bullet.
_TIME_BULLET = re.compile(r'[\x15•·](?:%\w+:"([^"\n]*)"_)?(\d{1,12})_(\d{1,12})-?[\x15•·]')
# Applied in order.
_REPLACEMENTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\x15[^\x15]*\x15|\[[^\[\]]*\]|\([\d:]*\.+\d*\)", " "),  # Bullets, bracketed codes and pauses.
        (r"(?<!\S)\+\S*", " "),  # Special terminators and linkers.
        (r"[<>‹›]", " "),  # The scope of a bracketed code.
        (r"(?<!\S)(?:&[=*{}]|0)\S*", " "),  # Events, interposed words and omitted words.
        (r"(?<!\S)&[-+~]?|[@$][^\s,.?!]*", ""),  # The markers of fillers, fragments and special forms.
        (r"(?<!\S)(?:xx|yyy?|www)(?!\w)", UNINTELLIGIBLE_MARKER),
        (r"[():^~ˈˌ⌈⌉⌊⌋↑↓⇗↗→↘⇘∞≈≋≡∙∾∆∇⁎⁇°◉▁▔☺♋∬∮§↫‡„\x01-\x08]", ""),  # Prosody, clitics and overlaps.
        (r"[+_]", " "),  # Compounds.
        (r"(?<!\S)[.?!#]+(?!\S)|[.?!]\s*$", ""),
    ]
]


def read_chat(path: Path, encoding: str | None) -> Document:
    """Read the spoken words of the main lines, without CHAT's codes and dependent tiers."""
    content = decode_file(path, encoding)
    if not re.search(r"^(?:@Begin|@UTF8|\*[^\s:]+:)", content, re.MULTILINE):
        raise UserError(
            "expected a CHAT transcript, with @Begin and lines such as *MOT:. Check the suffix.",
            code="invalid_chat_file",
            path=path,
            line=1,
        )
    annotations, line_number, offset = [], 1, 0
    for match in _MAIN_LINE.finditer(content):
        line_number, offset = line_number + content.count("\n", offset, match.start()), match.start()
        bullets = _TIME_BULLET.findall(match[2])
        if text := _remove_codes(_TIME_BULLET.sub(" ", match[2])):
            annotations.append(
                Annotation(
                    text=text,
                    start=int(bullets[0][1]) / 1000 if bullets else None,
                    end=int(bullets[-1][2]) / 1000 if bullets else None,
                    speaker=match[1],
                    line=line_number,
                    recording=bullets[0][0] or None if bullets else None,
                )
            )
    links = tuple(MediaLink((name.strip(),)) for name in _MEDIA_HEADER.findall(content)[:1])
    return Document(path, [Tier(annotations)], media_links=links)


def _remove_codes(text: str) -> str:
    text = " ".join(text.split())
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())
