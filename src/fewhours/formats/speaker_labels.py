"""The `Name: text` speaker labels of subtitles, as in the transcripts that Zoom writes."""

import re

# An invisible character. At the start of a cue, it marks a label that detection would miss.
WORD_JOINER = "\u2060"
MIN_LABELED_FRACTION = 0.6

_LABEL = re.compile(r"((?:[^\s:]{1,40} ){0,5}[^\s:]{1,40}): (.*)")
_COLON_AFTER_LETTER = re.compile(r"[^\d\s]:")

type LabeledText = tuple[str | None, str]


def split_speaker_labels(texts: list[str]) -> list[LabeledText]:
    """Return (speaker, text) for each cue. Labels are detected per file, since a colon can be a letter."""
    if any(text.startswith(WORD_JOINER) for text in texts):
        return [_split_marked_label(text) for text in texts]
    matches = [_LABEL.fullmatch(text) for text in texts]
    labels = [match[1] for match in matches if match]
    if not labels or len(labels) < MIN_LABELED_FRACTION * sum(map(bool, texts)):
        return [(None, text) for text in texts]
    pairs: list[LabeledText] = [
        (match[1], match[2]) if match else (None, text) for match, text in zip(matches, texts, strict=True)
    ]
    labels_repeat = 2 * len(set(labels)) <= len(labels)
    are_names = not any(word[0].islower() for label in labels for word in label.split())
    has_other_colons = any(_COLON_AFTER_LETTER.search(text) for _, text in pairs)
    has_enough_evidence = len(labels) > 1 or " " in labels[0]
    if labels_repeat or (are_names and has_enough_evidence and not has_other_colons):
        return pairs
    return [(None, text) for text in texts]


def join_speaker_labels(pairs: list[LabeledText]) -> list[str]:
    """The inverse of `split_speaker_labels`."""
    texts = [f"{speaker}: {text}" if speaker else text for speaker, text in pairs]
    if split_speaker_labels(texts) == pairs:
        return texts
    return [
        f"{WORD_JOINER}{_escape_colons(speaker)}: {text}" if speaker else _escape_colons(text)
        for speaker, text in pairs
    ]


def _split_marked_label(text: str) -> LabeledText:
    label, separator, remainder = text.partition(": ")
    return (label[1:], remainder) if separator and label.startswith(WORD_JOINER) else (None, text)


def _escape_colons(text: str) -> str:
    return text.replace(": ", f":{WORD_JOINER} ")
