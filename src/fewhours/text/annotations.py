"""Text in a transcript that was not spoken: annotators' notes, speaker prefixes and placeholders."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import regex

from fewhours.text.characters import BRACKETS, CASED_LETTER

type SpeakerStyle = Literal["none", "uppercase", "capitalized", "any"]

# In the languages in which annotators commonly write notes. A trailing `*` matches any ending.
_UNINTELLIGIBLE_KEYWORDS = """
unk oov spn spoken_noise inaudib* inaudível unintel* inintel* unclear indistinct* incompreh* incompréh*
incomprens* incompreens* indecipherable indiscernible crosstalk foreign unverständlich onverstaanbaar
неразборчиво нрзб
"""
_EVENT_KEYWORDS = """
noise* vocalized_noise nsn sil silence pause* eps laugh* chuckl* giggl* cough* sneez* sigh sighs sighing
sniff* breath* inhale* exhale* yawn* throat lipsmack smack* hesitat* whisper* sings singing hums
humming cries crying shouts shouting mumbl* applause clapping music static background overlap* interrupt*
barks barking rooster
crows crowing rings ringing knocking gestur* nods risa risas ríe ríen tose ruido* pausa silencio música
aplausos riso risos tosse ruído silêncio rire rires toux tousse bruit* musique lacht lachen hustet geräusch
musik tertawa batuk kicheko смех смеётся смеется кашель шум пауза 웃음 기침 박수 잡음
"""
NOTE_KEYWORDS = tuple((_UNINTELLIGIBLE_KEYWORDS + _EVENT_KEYWORDS).split())
# These are also ordinary words of spoken asides, such as `(rock music)` or `(foreign minister)`.
_AMBIGUOUS_KEYWORD = re.compile(
    r"foreign|m[uú]si(?:c|ca|k|que)|static|background|overlap\w*|interrupt\w*|whisper\w*|breath\w*|throat"
    r"|silenc\w*|silêncio|sil|eps|rings|crows|rooster"
)
# Beside such a keyword, a note has only these words.
_NOTE_MODIFIERS = """
in the a de loud soft quiet faint long short deep heavy upbeat dramatic plays playing starts stops ends
continues clears clearing language word words speech voice voices speaker speaks speaking talk talking chatter
sound sounds phone bell telephone fondo takes out
"""
# Words that introduce a sentence with a colon, and are never names.
_HEADING_WORDS = """
note warning caution attention remember look listen example important said nota aviso atención ojo mira oye
ejemplo importante dijo dije respondió preguntó contestó
"""
# A longer parenthesis that contains a keyword is more probably a spoken aside.
MAX_PARENTHESIZED_NOTE_WORDS = 3
# Brackets hold speech if at least this fraction of their words also occur outside brackets.
MIN_KNOWN_WORD_FRACTION = 0.3
# The minimum fraction of lines with a bracketed form that has no keyword, if it is a note.
MIN_NOTE_FRACTION = 0.001
# The minimum fraction of lines with a recurring prefix, without and with length colons in the orthography.
MIN_PREFIX_FRACTION, MIN_AMBIGUOUS_PREFIX_FRACTION = 0.02, 0.3

_BRACKETED = re.compile(
    r"\(\([^()\n]{0,200}\)\)|\([^()\n]{0,200}\)|\[[^\[\]\n]{0,200}\]|\{[^{}\n]{0,200}\}|<(?! )[^<>\n]{0,200}>"
)
_TAG = re.compile(r"</?[A-Za-z_][\w-]*/?>", re.ASCII)
_PLACEHOLDER = re.compile(r"[xX](?<![^\W_].)[xX]{2,}(?![^\W_])")
_UNINTELLIGIBLE_MARKS = re.compile(r"(?<!\S)(?:\?{3,}|\*{3,}|[(\[]\?{2,}[)\]]|\(+\s*\)+|yyy)(?![^\s.,])")
_SPEAKER_PREFIX = re.compile(
    r"^[\s*>-]{0,8}([^\s:,!?\"“]{1,30}(?: [^\s:,!?\"“]{1,30}){0,2}) ?[:：](?=\s|$)", re.M
)
_KEYWORD = re.compile(r"\w+")
_WORD = re.compile(r"[^\s!-&(-@\[-^`{-~“”«»।]+")
# `re` would take 10 ms of start-up to compile these ranges.
_CJK = regex.compile("[\u1100-\u11ff\u3040-\u9fff\uac00-\ud7a3]")
_OPTIONAL_TONE = re.compile(rf"(?<={CASED_LETTER})\(\d{{1,2}}\)(?=[=\d-]|{CASED_LETTER})")
_WORD_PART = re.compile(CASED_LETTER + "{1,3}")


@dataclass(frozen=True)
class AnnotationRules:
    """How a corpus marks unspoken text. Speaker prefixes are matched by style, so no name is stored."""

    keywords: tuple[str, ...] = NOTE_KEYWORDS
    """Words that make any bracketed text a note."""
    note_brackets: tuple[str, ...] = ("((", "<", "[", "{")
    """The opening brackets whose content is always a note."""
    note_forms: tuple[str, ...] = ()
    """Further notes, in brackets that otherwise hold speech."""
    speaker_style: SpeakerStyle = "uppercase"
    spoken_prefixes: tuple[str, ...] = ()
    """Ordinary words, in lower case, that start a line in the style of a speaker prefix."""

    def remove(self, text: str, notes: list[str] | None = None, prefixes: list[str] | None = None) -> str:
        """Return `text` without annotations, appending them to `notes` and `prefixes` if given."""
        # The substring tests are much faster than a scan by `re`.
        if "(" in text or "[" in text or "<" in text or "{" in text:
            text = _BRACKETED.sub(partial(self._replace_bracketed, notes), text)
        if ("x" in text and "xx" in text) or ("X" in text and "XXX" in text):
            text = _PLACEHOLDER.sub(partial(_remove_note, notes), text)
        if ":" in text or "：" in text:
            text = "\n".join(self._remove_prefix(line, prefixes) for line in text.split("\n"))
        return text

    def has_keyword(self, text: str) -> bool:
        """Return whether the bracketed `text` has a keyword that makes it a note."""
        keywords, stems = self._keyword_index
        words = _KEYWORD.findall(text.lower())
        matches = [word for word in words if word in keywords or word.startswith(stems)]
        if not matches or _get_opening_bracket(text) != "(":
            return bool(matches)
        other_words = set(words).difference(matches, _NOTE_MODIFIERS.split())
        return len(words) <= MAX_PARENTHESIZED_NOTE_WORDS and (
            all(map(str.isdigit, other_words)) or not all(map(_AMBIGUOUS_KEYWORD.fullmatch, matches))
        )

    def _replace_bracketed(self, notes: list[str] | None, match: re.Match[str]) -> str:
        if _is_word_part(match) and not self.has_keyword(match[0]):
            return match[0][1:-1]
        return _remove_note(notes, match) if self._is_note(match[0]) else match[0]

    def _remove_prefix(self, line: str, prefixes: list[str] | None) -> str:
        match = _SPEAKER_PREFIX.match(line)
        if (
            not match
            or match[1].lower() in self.spoken_prefixes
            or not _has_style(match[1], self.speaker_style)
        ):
            return line
        if prefixes is not None:
            prefixes.append(f"{match[1]}:")
        return line[match.end() :]

    def _is_note(self, bracketed: str) -> bool:
        bracket = _get_opening_bracket(bracketed)
        if bracket in self.note_brackets or bracketed.lower() in self.note_forms or _TAG.fullmatch(bracketed):
            return True
        return self.has_keyword(bracketed)

    @cached_property
    def _keyword_index(self) -> tuple[frozenset[str], tuple[str, ...]]:
        return frozenset(self.keywords), tuple(word[:-1] for word in self.keywords if word.endswith("*"))


_UNINTELLIGIBLE = AnnotationRules(tuple(_UNINTELLIGIBLE_KEYWORDS.split()))


def has_unintelligible_speech(text: str) -> bool:
    """Return whether `text` marks speech that was not transcribed, as `xxx` or `(inaudible)` does."""
    if _PLACEHOLDER.search(text) or _UNINTELLIGIBLE_MARKS.search(text):
        return True
    return any(map(_UNINTELLIGIBLE.has_keyword, _BRACKETED.findall(text)))


def infer_notes(lines: Sequence[str]) -> AnnotationRules:
    """Decide which brackets hold notes: those whose words do not occur outside brackets."""
    defaults, text = AnnotationRules(), "\n".join(lines)
    forms_by_bracket: dict[str, Counter[str]] = defaultdict(Counter)
    for match in _BRACKETED.finditer(text):
        if not (_is_word_part(match) or _TAG.fullmatch(match[0]) or defaults.has_keyword(match[0])):
            forms_by_bracket[_get_opening_bracket(match[0])][match[0]] += 1
    if not forms_by_bracket:
        return defaults
    vocabulary = set(_WORD.findall(" ".join(set(_BRACKETED.sub(" ", text).lower().split()))))

    def find_known_words(form: str) -> list[bool]:
        # A short ASCII word, such as "a" in an English note, can be in the vocabulary by coincidence.
        return [
            word in vocabulary
            for word in _WORD.findall(form.lower())
            if len(word.encode(errors="replace")) > 2
        ]

    def contains_speech(bracket: str) -> bool:
        # Korean, Chinese and Japanese enclose titles in angle brackets.
        if bracket == "<" and 2 * sum(map(bool, map(_CJK.search, forms_by_bracket["<"]))) > len(
            forms_by_bracket["<"]
        ):
            return True
        is_known = [flag for form in forms_by_bracket[bracket] for flag in find_known_words(form)]
        return sum(is_known) >= MIN_KNOWN_WORD_FRACTION * len(is_known) > 0

    note_brackets = tuple(bracket for bracket in defaults.note_brackets if not contains_speech(bracket))
    # Lowercase forms only: others can be acronyms, which are spoken, or names, which must not be stored.
    note_forms = (
        form
        for bracket in forms_by_bracket.keys() - note_brackets
        for form, count in forms_by_bracket[bracket].items()
        if count > 1 + MIN_NOTE_FRACTION * len(lines) and form.islower()
        if form.strip(BRACKETS).replace(" ", "").isalpha() and set(find_known_words(form)) == {False}
    )
    return AnnotationRules(note_brackets=note_brackets, note_forms=tuple(sorted(note_forms)))


def remove_possible_prefix(line: str) -> str:
    """Remove the start of `line` if it has the form of a speaker prefix in any style."""
    return _SPEAKER_PREFIX.sub("", line) if ":" in line else line


def find_spoken_prefixes(lines: Sequence[str]) -> tuple[str, ...]:
    """Return the possible speaker prefixes that are ordinary words of `lines`, as in `KUTOKA: ...`."""
    matches = [_SPEAKER_PREFIX.match(line) for line in lines if ":" in line or "：" in line]
    prefixes = Counter(match[1].lower() for match in matches if match)
    if not prefixes:
        return ()
    text = " ".join(map(remove_possible_prefix, lines))
    # Where case is significant, a name is capitalized, so only lowercase occurrences are evidence.
    word_counts = Counter(_WORD.findall(text.lower() if text.isupper() else text))
    max_count = max(1, MIN_PREFIX_FRACTION * len(lines))
    is_dialog = prefixes.total() >= MIN_AMBIGUOUS_PREFIX_FRACTION * len(lines)
    return tuple(
        prefix
        for prefix, count in sorted(prefixes.items())
        if prefix in _HEADING_WORDS.split()
        or (
            not is_dialog
            and count <= max_count
            and all(len(word) > 1 and word_counts[word] >= count for word in prefix.split())
        )
    )


def infer_speaker_style(
    lines: Sequence[str], spoken_prefixes: Container[str], *, is_colon_letter: bool
) -> SpeakerStyle:
    """Return the most general style of prefix that `lines` use for speakers."""
    prefixes: Counter[str] = Counter()
    unprefixed_lines = []
    for line in lines:
        if (":" in line or "：" in line) and (match := _SPEAKER_PREFIX.match(line)):
            if match[1].lower() not in spoken_prefixes:
                prefixes[match[1]] += 1
            line = line[match.end() :].lstrip()
        unprefixed_lines.append(line)
    if is_colon_letter and 2 * sum(map(str.isupper, unprefixed_lines)) > len(lines):
        return "none"
    prefixes = Counter({name: count for name, count in prefixes.items() if not _has_style(name, "uppercase")})
    names = [count for name, count in prefixes.items() if _has_style(name, "capitalized")]
    recurring = [count for count in prefixes.values() if count > 1]
    min_ambiguous_count = MIN_AMBIGUOUS_PREFIX_FRACTION * len(lines)
    if not is_colon_letter and len(recurring) > 1 and sum(recurring) - sum(names) >= min_ambiguous_count:
        return "any"
    # Where sentences are not capitalized, a capitalized word before a colon is a name.
    lowercase_count = sum(line[:1].islower() for line in unprefixed_lines)
    if sum(names) >= MIN_PREFIX_FRACTION * len(lines) and lowercase_count >= 0.9 * len(lines) > 1:
        return "capitalized"
    min_count = min_ambiguous_count if is_colon_letter else MIN_PREFIX_FRACTION * len(lines)
    is_dialog = not is_colon_letter and sum(names) >= max(2, len(lines) / 2)
    has_recurring_names = sum(count for count in names if count > 1) >= max(2, min_count)
    return "capitalized" if is_dialog or has_recurring_names else "uppercase"


def _remove_note(notes: list[str] | None, match: re.Match[str]) -> str:
    if notes is not None:
        notes.append(match[0])
    return " "


def _has_style(name: str, style: SpeakerStyle) -> bool:
    if style in ("none", "any"):
        return style == "any"
    words = name.split()
    if "/" in name:
        return False
    if name.isupper() and len(name) > 1 and name[0].isupper() and len(words) < 3:
        return True
    return style == "capitalized" and name[0].isupper() and not any(word[0].islower() for word in words)


def _get_opening_bracket(bracketed: str) -> str:
    return "((" if bracketed.startswith("((") else bracketed[0]


def _is_word_part(match: re.Match[str]) -> bool:
    """Return whether the brackets mark an infix or an elided sound, as in `s<um>ulat` or `ka(3)=e2`."""
    text, (start, end) = match.string, match.span()
    if _OPTIONAL_TONE.match(text, start):
        return True
    neighbors = text[max(start - 1, 0) : start].lower(), text[end : end + 1]
    return bool(_WORD_PART.fullmatch(match[0][1:-1])) and any(map(_WORD_PART.fullmatch, neighbors))
