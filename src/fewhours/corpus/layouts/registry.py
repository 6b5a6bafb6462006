"""The layouts in which one file lists many utterances, in order of precedence.

Files that no layout claims go to `sidecars.read_sidecars`, which pairs per-recording transcripts with audio.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fewhours.corpus.layouts import common_voice, id_lists, kaldi, lhotse, table_files, text_lines
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.utterance import Utterance


@dataclass(frozen=True)
class Layout:
    name: str
    detect: Callable[[Path, list[str], ScanContext], list[Path]]
    """Given a directory and names of files in it, return the files that have this layout."""
    read: Callable[[list[Path], ScanContext], list[Utterance]]
    """Read the detected files. If the result is empty, the next layout is tried."""


PLAIN_TEXT = Layout("plain text", text_lines.detect_plain_text, text_lines.read_plain_text)

LAYOUTS = (
    Layout("Common Voice", common_voice.detect_release, common_voice.read_release),
    Layout("Kaldi", kaldi.detect_kaldi, kaldi.read_kaldi),
    Layout("lhotse", lhotse.detect_lhotse, lhotse.read_lhotse),
    Layout("OpenSLR 52", id_lists.match_names("utt_spk_text.tsv"), id_lists.read_utt_spk_text),
    Layout("OpenSLR 63", id_lists.match_names("line_index*.tsv"), id_lists.read_line_index),
    Layout("LibriSpeech", id_lists.match_names("*.trans.txt"), id_lists.read_librispeech),
    Layout("Kathbath", id_lists.detect_kathbath, id_lists.read_kathbath),
    Layout("table", table_files.detect_tables, table_files.read_tables),
    Layout("sclite trn", text_lines.detect_trn, text_lines.read_trn),
    Layout("Kaldi text", text_lines.detect_kaldi_text, text_lines.read_kaldi_text),
    PLAIN_TEXT,
)
