"""Builders of small annotation files and transcripts."""

from xml.sax.saxutils import escape

from fewhours.fileio.overwrite import OutputGuard
from fewhours.formats import OUTPUT_SUFFIXES, describe_drafts, render
from fewhours.transcript import Segment, Transcript, Word


def write_file(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(encoding))
    return path


def replace_in_file(path, old, new, count=1):
    content = path.read_text(encoding="utf-8")
    assert old in content
    return write_file(path, content.replace(old, new, count))


def build_elan(*tiers, links=("./talk.wav",), link_attributes=""):
    """Time slot `tN` is at N seconds; `unaligned` has no time."""
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{index}" TIME_VALUE="{index * 1000}"/>' for index in range(10)
    )
    descriptors = "".join(
        f'<MEDIA_DESCRIPTOR MEDIA_URL="{url}" {link_attributes} '
        f'MIME_TYPE="{"video/mp4" if url.endswith("mp4") else "audio/x-wav"}"/>'
        for url in links
    )
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT>\n<HEADER>{descriptors}</HEADER>\n'
        f'<TIME_ORDER>{slots}<TIME_SLOT TIME_SLOT_ID="unaligned"/></TIME_ORDER>\n'
        f"{''.join(tiers)}</ANNOTATION_DOCUMENT>"
    )


def build_tier(name, *annotations, participant="", parent=None):
    attributes = f'TIER_ID="{name}" PARTICIPANT="{participant}"' + (
        f' PARENT_REF="{parent}"' if parent else ""
    )
    return f'<TIER {attributes} LINGUISTIC_TYPE_REF="default-lt">{"".join(annotations)}</TIER>'


def build_aligned(annotation_id, start_slot, end_slot, text):
    attributes = f'ANNOTATION_ID="{annotation_id}" TIME_SLOT_REF1="{start_slot}" TIME_SLOT_REF2="{end_slot}"'
    return _build_annotation("ALIGNABLE_ANNOTATION", attributes, text)


def build_dependent(annotation_id, parent_id, text, previous_id=None):
    attributes = f'ANNOTATION_ID="{annotation_id}" ANNOTATION_REF="{parent_id}"'
    attributes += f' PREVIOUS_ANNOTATION="{previous_id}"' if previous_id else ""
    return _build_annotation("REF_ANNOTATION", attributes, text)


def build_text_tier(name, *texts, **attributes):
    """Text number N spans second N."""
    annotations = (
        build_aligned(f"{name}{index}", f"t{index}", f"t{index + 1}", text)
        for index, text in enumerate(texts)
    )
    return build_tier(name, *annotations, **attributes)


def _build_annotation(tag, attributes, text):
    value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
    return f"<ANNOTATION><{tag} {attributes}>{value}</{tag}></ANNOTATION>\n"


def build_textgrid(*tiers, is_long=True):
    """Each tier is (name, labels), and label number N spans second N."""

    def format_fields(**fields):
        values = ['"{}"'.format(v.replace('"', '""')) if isinstance(v, str) else v for v in fields.values()]
        pairs = zip(fields, values, strict=True)
        return "".join(f"{name} = {value} \n" if is_long else f"{value}\n" for name, value in pairs)

    text = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + format_fields(xmin=0, xmax=9)
    text += "tiers? " * is_long + "<exists>\n" + format_fields(size=len(tiers)) + "item []:\n" * is_long
    for tier_number, (name, labels) in enumerate(tiers, 1):
        text += f"item [{tier_number}]:\n" * is_long
        text += format_fields(**{"class": "IntervalTier"}, name=name, xmin=0, xmax=9, size=len(labels))
        for index, label in enumerate(labels):
            text += f"intervals [{index + 1}]:\n" * is_long + format_fields(
                xmin=index, xmax=index + 1, text=label
            )
    return text


def build_subtitles(*bodies, separator="\n\n"):
    """Cue number N spans second N."""
    cues = (f"00:00:{index:02}.000 --> 00:00:{index + 1:02}.000\n{body}" for index, body in enumerate(bodies))
    return separator.join(["WEBVTT", *cues])


def build_transcript(*texts, is_draft=True, has_words=True):
    """Segment number N starts at 3 N seconds, 0.3 seconds before its first word."""
    segments = []
    for index, text in enumerate(texts):
        times = [3 * index + 0.3 + position / 2 for position in range(len(text.split()))]
        words = tuple(
            Word(word, time, time + 0.4, 0.9) for word, time in zip(text.split(), times, strict=True)
        )
        segments.append(
            Segment(
                text=text,
                start=3 * index,
                end=times[-1] + 0.7,
                words=words if has_words else (),
                is_draft=is_draft,
            )
        )
    return Transcript(tuple(segments), 3 * len(texts))


def write_transcript(directory, output_format, transcript, media=None):
    """Write `talk` with its output manifest record, as `transcribe` does."""
    path = directory / f"talk{OUTPUT_SUFFIXES[output_format]}"
    content = render(transcript, output_format, media or directory / "talk.wav", directory)
    with OutputGuard("transcript", [], overwrite=True) as guard:
        guard.claim_shared_directory(directory)
        with guard.write(path, describe_drafts(transcript, output_format)) as temporary_path:
            temporary_path.write_text(content, encoding="utf-8")
    return path
