"""Transcriber files (.trs)."""

from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

from fewhours.formats.decoding import parse_xml
from fewhours.formats.document import Annotation, Document, MediaLink, Tier
from fewhours.formats.markup import UNINTELLIGIBLE_MARKER, remove_noise_tags
from fewhours.formats.times import parse_seconds

# Transcriber's predefined events for unintelligible and inaudible speech.
_UNINTELLIGIBLE_EVENTS = {"pi", "pif", "unintelligible", "inintelligible", "inaudible"}


def read_transcriber(path: Path, encoding: str | None) -> Document:
    root, line_numbers = parse_xml(path, encoding, "Trans", "Transcriber")
    names = {speaker.get("id"): speaker.get("name") for speaker in root.iter("Speaker")}
    annotations = []
    for turn in root.iter("Turn"):
        speakers = [names.get(speaker_id) or speaker_id for speaker_id in turn.get("speaker", "").split()]
        boundaries = [turn, *turn.iterfind("Sync")]
        timestamps = [
            turn.get("startTime"),
            *(sync.get("time") for sync in boundaries[1:]),
            turn.get("endTime"),
        ]
        times = [parse_seconds(timestamp or "", path, line_numbers[turn]) for timestamp in timestamps]
        for boundary, (start, end), texts in zip(
            boundaries, pairwise(times), _collect_texts(turn, speakers), strict=True
        ):
            annotations += [
                Annotation(text=text, start=start, end=end, speaker=speaker, line=line_numbers[boundary])
                for speaker, raw_text in texts.items()
                if (text := remove_noise_tags(raw_text))
            ]
    recording = root.get("audio_filename")
    return Document(path, [Tier(annotations)], media_links=(MediaLink((recording,)),) if recording else ())


def _collect_texts(turn: Element, speakers: list[str]) -> list[dict[str | None, str]]:
    """Return the text of each speaker, before the first <Sync> element and after each one."""
    speakers_by_number = {str(number): speaker for number, speaker in enumerate(speakers, 1)}
    speaker = speakers_by_number.get("1")
    texts = [{speaker: turn.text or ""}]
    for element in turn:
        text = element.tail or ""
        if element.tag == "Sync":
            texts.append({})
        elif element.tag == "Who":
            speaker = speakers_by_number.get(element.get("nb", ""))
        elif element.tag == "Event" and element.get("desc", "").lower() in _UNINTELLIGIBLE_EVENTS:
            text = f"{UNINTELLIGIBLE_MARKER} {text}"
        texts[-1][speaker] = f"{texts[-1].get(speaker, '')} {text}"
    return texts
