"""Findings about the characters of transcripts, computed once for each distinct word."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fewhours.corpus.findings import Finding
from fewhours.corpus.utterance import Clip
from fewhours.fileio.tables import write_table
from fewhours.messages import format_count
from fewhours.text import Normalizer, decompose_hangul

MAX_FOREIGN_SCRIPT_FRACTION = 0.05
# A character is rare if it is within both limits.
MAX_RARE_SENTENCES, MAX_RARE_FRACTION = 2, 1 / 2000


class WordIndex:
    """The words of a corpus, with the clips that contain them and their unusual characters."""

    def __init__(self, clips: Sequence[Clip], normalizer: Normalizer) -> None:
        self.normalizer = normalizer
        self.occurrences: dict[str, list[Clip]] = defaultdict(list)
        for clip in clips:
            for word in clip.text.split():
                self.occurrences[word].append(clip)
        self.symbol_words = set(normalizer.unspoken(" ".join(self.occurrences))) & self.occurrences.keys()
        self.words_by_character: dict[str, list[str]] = defaultdict(list)
        self.character_counts: Counter[str] = Counter()
        for word, occurrences in self.occurrences.items():
            for character, count in Counter(decompose_hangul(word)).items():
                self.words_by_character[character].append(word)
                self.character_counts[character] += count * len(occurrences)
        script_counts: Counter[str] = Counter()
        for character, count in self.character_counts.items():
            if script := _get_script(character):
                script_counts[script] += count
        min_count = MAX_FOREIGN_SCRIPT_FRACTION * script_counts.total()
        self.foreign_scripts = {
            word: script
            for character, words in self.words_by_character.items()
            if (script := _get_script(character)) and script_counts[script] < min_count
            for word in words
        }

    def find_unusual_words(self) -> Iterator[Finding]:
        for word, occurrences in self.occurrences.items():
            if word in self.symbol_words:
                yield make_term_finding("unspoken", word, word, occurrences)
            elif script := self.foreign_scripts.get(word):
                yield make_term_finding(
                    "foreign-letter", word, f"{word} has {script.title()} letters", occurrences
                )

    def find_rare_characters(self) -> Iterator[Finding]:
        min_count = MAX_RARE_FRACTION * self.character_counts.total()
        for character, words in sorted(self.words_by_character.items()):
            if self.character_counts[character] >= min_count:
                continue
            clips = _deduplicate_clips(clip for word in words for clip in self.occurrences[word])
            is_reported = all(word in self.symbol_words or word in self.foreign_scripts for word in words)
            if len({clip.text for clip in clips}) <= MAX_RARE_SENTENCES and not is_reported:
                name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
                yield Finding("rare-letter", f"{name} is only in {', '.join(words)}", clips, words)

    def write_replacement_template(self, path: Path) -> int:
        """Write the existing replacements and a row to complete for each unusual word; count the new rows."""
        words = sorted(
            {*self.symbol_words, *self.foreign_scripts}, key=lambda w: (-len(self.occurrences[w]), w)
        )
        rows: list[tuple[object, ...]] = [
            (source, target or "-", "", "", "") for source, target in self.normalizer.replacements
        ]
        for word in words:
            example = self.occurrences[word][0].utterance
            rows.append((word, "", len(self.occurrences[word]), example.text, example.origin))
        write_table(path, ["from", "to", "count", "example", "where"], rows)
        return len(words)


def make_term_finding(finding_type: str, term: str, message: str, occurrences: Sequence[Clip]) -> Finding:
    """Return a finding about `term`, given one item in `occurrences` for each time that it occurs."""
    message = f"{message} ({format_count(len(occurrences), 'time')})"
    return Finding(finding_type, message, _deduplicate_clips(occurrences), [term])


def _deduplicate_clips(clips: Iterable[Clip]) -> list[Clip]:
    return list({id(clip): clip for clip in clips}.values())


def _get_script(character: str) -> str | None:
    """Return the first word of a letter's Unicode name, such as `LATIN`; None for a script-neutral mark."""
    prefix = unicodedata.name(character, "").partition(" ")[0]
    is_letter = unicodedata.category(character)[0] in "LM"
    return prefix if is_letter and prefix not in ("COMBINING", "MODIFIER", "") else None
