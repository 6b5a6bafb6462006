"""Interlinear texts of FieldWorks Language Explorer (.flextext)."""

from pathlib import Path
from xml.etree.ElementTree import Element

from fewhours.formats.decoding import parse_xml
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.times import parse_seconds

_OPENING_PUNCTUATION = "([{¿¡«“‘"


def read_flextext(path: Path, encoding: str | None) -> Document:
    """Read each phrase's baseline text, without glosses or translations."""
    root, line_numbers = parse_xml(path, encoding, "document", "FLEx")
    locations = {media.get("guid"): media.get("location") for media in root.iter("media")}
    texts = root.findall("interlinear-text")
    annotations = []
    for text_number, text in enumerate(texts, 1):
        default_recording = next((media.get("location") for media in text.iter("media")), None)
        if default_recording is None and len(texts) > 1:
            # The texts of one file cannot all belong to the recording with that file's name.
            default_recording = text.findtext("item[@type='title']") or f"{path.stem}-{text_number}"
        # Some FLEx versions write a phrase as a <word> element.
        for phrase in text.iterfind("paragraphs/paragraph/phrases/*"):
            if not (baseline := _extract_baseline(phrase)):
                continue
            line, start, end = line_numbers[phrase], None, None
            offsets = phrase.get("begin-time-offset", ""), phrase.get("end-time-offset", "")
            if all(offsets):
                start, end = (parse_seconds(offset, path, line) / 1000 for offset in offsets)
            annotations.append(
                Annotation(
                    text=baseline,
                    start=start,
                    end=end,
                    speaker=phrase.get("speaker", "").strip() or None,
                    line=line,
                    recording=locations.get(phrase.get("media-file", "")) or default_recording,
                )
            )
    return Document(path, [Tier(annotations)])


def _extract_baseline(phrase: Element) -> str:
    """Return the text in the first writing system. FLEx usually exports only the words of a phrase."""
    if text := (phrase.findtext("item[@type='txt']") or "").strip():
        return text
    for word in phrase.iterfind("words/word"):
        separator = "" if text[-1:] in _OPENING_PUNCTUATION else " "
        if token := word.findtext("item[@type='txt']"):
            text += separator + token
        elif token := word.findtext("item[@type='punct']"):
            text += (separator if token[0] in _OPENING_PUNCTUATION or token[0].isalnum() else "") + token
        elif morphs := word.findall("morphemes/morph"):
            text += separator + "".join(
                (morph.findtext("item[@type='txt']") or "").strip("-=") for morph in morphs
            )
    return text.strip()
