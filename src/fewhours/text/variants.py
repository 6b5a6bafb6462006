"""Encoding variants: sequences that render as the same letter but that no Unicode normal form unifies.

Most pairs are facts from DoNotEmit.txt of the Unicode Character Database 17.0 (© Unicode, Inc., Unicode
License v3). The others are compatibility decompositions, and vowel signs typed as their visual parts.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from fewhours.text.bulk import find_unstable_lines
from fewhours.text.characters import ZWJ, Rule

# Each entry is `variant>preferred`, in hexadecimal code points joined by `+`.
_DO_NOT_EMIT = """
905+946>904 905+93E>906 930+94D+907>908 909+941>90A 90F+945>90D 90F+946>90E 90F+947>910 905+949>911
906+945>911 905+94A>912 906+946>912 905+94B>913 906+947>913 905+94C>914 906+948>914 905+945>972
905+93A>973 905+93B>974 906+93A>974 905+94F>975 905+956>976 905+957>977 953>300 954>301
985+9BE>986 98B+9C3>9E0 98C+9E2>9E1
A05+A3E>A06 A72+A3F>A07 A72+A40>A08 A73+A41>A09 A73+A42>A0A A72+A47>A0F A05+A48>A10 A73+A4B>A13 A05+A4C>A14
A85+ABE>A86 A85+AC5>A8D A85+AC7>A8F A85+AC8>A90 A85+AC9>A91 A85+ACB>A93 A86+AC5>A93 A85+ACC>A94 A86+AC8>A94
AC5+ABE>AC9 B05+B3E>B06 B0F+B57>B10 B13+B57>B14 B85+BC2>B86
C12+C55>C13 C12+C4C>C14 C3F+C55>C40 C46+C55>C47 C4A+C55>C4B C89+CBE>C8A C92+CCC>C94 C8B+CBE>CE0
D07+D57>D08 D09+D57>D0A D0E+D46>D10 D12+D3E>D13 D12+D57>D14
D85+DCF>D86 D85+DD0>D87 D85+DD1>D88 D8B+DDF>D8C D8D+DD8>D8E D8F+DDF>D90 D91+DCA>D92 D91+DD9>D93 D94+DDF>D96
11005+11038>11006 1100B+1103E>1100C 1100F+11042>11010 1118D+111BC>1118E 111C4>1118F+11180
11680+116AD>11681 11686+116B2>11687 11680+116B4>11688 11680+116B5>11689
11200+1122C>11201 11240+1122E>11202 11206+1122C>11203 11200+11231>11205 11200+11233>11207 11201+11231>11207
1122C+11230>11232 1122C+11231>11233
112B0+112E0>112B1 112B0+112E5>112B6 112B0+112E6>112B7 112B0+112E7>112B8 112B0+112E8>112B9
11481+114B0>11482 114AA+114B5>11489 114AA+114B6>1148A 1148B+114BA>1148C 1148D+114BA>1148E
11600+11639>1160A 11600+1163A>1160B 11601+11639>1160C 11601+1163A>1160D
649+654>626 673>627+65F 675>674+627 676>674+648 677>674+6C7 678>674+649
F77>FB2+F71+F80 F79>FB3+F71+F80 17A3>17A2 17A4>17A2+17B6 131+307>69 237+307>6A
"""
_VISUAL_PARTS = """
93E+947>94B 93E+948>94C 93E+945>949 93E+946>94A ABE+AC7>ACB ABE+AC8>ACC A86+AC7>A93
D46+D46>D48 DD9+DD9>DDB DD8+DD8>DF2 17C1+17B8>17BE 17C1+17B6>17C4
E40+E40>E41 E4D+E32>E33 EC0+EC0>EC1 ECD+EB2>EB3 EDC>EAB+E99 EDD>EAB+EA1
587>565+582 1C6>64+17E 1C9>6C+6A 1CC>6E+6A 1F3>64+7A 5F0>5D5+5D5 5F1>5D5+5D9 5F2>5D9+5D9
"""
# DoNotEmit.txt: a base letter with a combining overlay or hook, and its precomposed letter.
_PRECOMPOSED = {
    "\u0334": ("bdflmnprstzɹɾ", "ᵬᵭᵮɫᵯᵰᵱᵲᵴᵵᵶꭨᵳ"),
    "\u0321": ("bcdfhklmnprstvxzɡʃ", "ᶀꞔᶁᶂꞕᶄᶅᶆᶇᶈᶉᶊƫᶌᶍᶎᶃᶋ"),
    "\u0322": ("adeilnrtuzɑɔɗəɛɜɬʃʒ", "ᶏɖᶒᶖɭɳɽʈᶙʐᶐᶗᶑᶕᶓᶔꞎᶘᶚ"),
}
_HALF_FORMS = "खगघचजझञणतथधन\u0929पबभमयलवशषसॹॺॻॼॾॿ\u093c"


def _parse_pairs(table: str) -> Iterable[Rule]:
    for entry in table.split():
        old, new = ("".join(chr(int(code, 16)) for code in side.split("+")) for side in entry.split(">"))
        yield old, new


ENCODING_VARIANTS: tuple[Rule, ...] = (
    *_parse_pairs(_DO_NOT_EMIT + _VISUAL_PARTS),
    *(
        (base + mark, letter)
        for mark, (bases, letters) in _PRECOMPOSED.items()
        for base, letter in zip(bases, letters, strict=True)
    ),
    # DoNotEmit.txt: a Devanagari half form followed by the sign AA looks like the full consonant.
    *((f"{letter}\u094d{joiner}\u093e", letter) for letter in _HALF_FORMS for joiner in ("", ZWJ)),
    # Unicode prefers the first spelling, but most Tamil text has the second.
    ("ஶ்ரீ", "ஸ்ரீ"),
)

# Bounds the work on a stored table whose pairs form a cycle.
MAX_PASSES = 8


class VariantTable:
    """Converts text to NFC and replaces its encoding variants."""

    def __init__(self, variants: Iterable[Rule]) -> None:
        self._by_last_character: dict[str, list[Rule]] = defaultdict(list)
        self._suffixes: set[str] = set()
        for old, new in variants:
            self._by_last_character[old[-1]].append((old, new))
            self._suffixes.add(old[-2:])

    def unify_lines(self, text: str) -> list[str]:
        """Split `text` into lines, each in NFC and free of variants."""
        lines = text.split("\n")
        if not text.isascii():
            indices = find_unstable_lines(text, self._suffixes)
            for index in range(len(lines)) if indices is None else indices:
                lines[index] = self._unify_line(lines[index])
        return lines

    def _unify_line(self, line: str) -> str:
        for _ in range(MAX_PASSES):
            line = previous = unicodedata.normalize("NFC", line)
            for character in sorted(self._by_last_character.keys() & line):
                for old, new in self._by_last_character[character]:
                    line = line.replace(old, new)
            if line == previous:
                break
        return line
