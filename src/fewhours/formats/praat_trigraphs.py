r"""Praat's backslash trigraphs, such as `\ng` for ŋ, with which it stores characters in ASCII files."""

import re
import unicodedata

# Each item is the two characters after the backslash, then the character that they denote.
_SYMBOLS = r"""
!d¡ ?d¿ --– +-± bs\ 'a' "l“ "r” <<« >>» .c· dg° c/¢ Lp£ cu¤ eu€ Y=¥ SS§ ||¶ co© re® a_ª o_º tm™ TM™
d-đ D-Đ l/ł L/Ł o/ø O/Ø ssß aeæ AeÆ thþ ThÞ FIﬁ FLﬂ

alα beβ gaγ deδ epε zeζ etη teθ t2ϑ ioι kaκ laλ muμ nuν xiξ onο piπ roρ siσ s2ς taτ upυ fiφ f2ϕ ciχ psψ
omω o2ϖ AlΑ BeΒ GaΓ DeΔ EpΕ ZeΖ EtΗ TeΘ IoΙ KaΚ LaΛ MuΜ NuΝ XiΞ OnΟ PiΠ RoΡ SiΣ TaΤ UpΥ FiΦ CiΧ PsΨ OmΩ

no¬ xx× :-÷ fdƒ bu• 'p′ "p″ At∀ dd∂ Er∃ O|∅ e=∈ su∑ -m− /d∕ Vr√ oc∝ oo∞ an∧ or∨ ni∩ uu∪ in∫ .3∴ =~≅ ~~≈
un_ =/≠ =3≡ <_≤ >_≥ c=⊂ o+⊕ ox⊗ Tt⊥ ..⋯ cl♣ di♦ he♥ sp♠ <-← ^|↑ ->→ _|↓ <>↔ <=⇐ ^#⇑ =>⇒ _#⇓ eq⇔ pf☞ f5❀

atɐ asɑ ayɒ abɒ ctɔ e-ɘ swə srɚ efɛ erɜ kbɞ rhɤ i-ɨ icɪ mtɯ o-ɵ oeœ Oeɶ u-ʉ hsʊ vtʌ ycʏ idɿ irʅ
b^ɓ bcʙ bfβ ccɕ cfχ d.ɖ d^ɗ dhð dzʣ dZʤ ffɸ g^ɠ gsɡ gcɢ gfɣ G^ʛ h-ħ htɥ h^ɦ hjɧ hcʜ j-ɟ j^ʄ jcʝ l~ɫ l-ɬ
l.ɭ lzɮ lcʟ mlɰ mjɱ ngŋ njɲ n.ɳ ncɴ rtɹ rlɺ r.ɻ f.ɽ fhɾ rcʀ riʁ s.ʂ shʃ t.ʈ tfθ tsʦ tSʧ vsʋ V^ⱱ wtʍ ytʎ
z.ʐ zcʑ zhʒ ?gʔ 9eʕ ?-ʡ 9-ʢ O.ʘ |1ǀ |2ǁ |-ǂ |f| [f[ ]f] :fː .fˑ hr˞ '1ˈ '2ˌ apʼ _u‿
^hʰ ^Hʱ ^jʲ ^wʷ ^Yᶣ ^yʸ ^?ˀ ^9ˁ ^lˡ ^sˢ ^gˠ ^Mᵚ ^Gᶭ ^xˣ ^fᶠ ^nⁿ ^mᵐ ^Nᵑ
-5˥ -4˦ -3˧ -2˨ -1˩ |uꜛ |dꜜ NE↗ SE↘ NW↖ SW↙
"""
# Combining marks and right-to-left letters are given as code points.
_CODE_POINTS = r"""
`^300 '^301 ^^302 ~^303 -^304 N^306 :^308 0^30A ''30B v^30C ``30F T(318 T)319 cn31A cv31C T^31D Tv31E
+v31F -v320 :v324 0v325 |v329 Nv32A wv32B vv32C nv32F ~v330 ~/334 ~<334 -/336 //338 3v339 Uv33A Dv33B
mv33C x^33D LI35C li361 -'1DC4 `-1DC5 -`1DC6 '-1DC7 rf1DC8 fr1DC9 -hAD

?+5D0 B+5D1 G+5D2 D+5D3 H+5D4 V+5D5 Z+5D6 X+5D7 Y+5D8 J+5D9 K%5DA K+5DB L+5DC M%5DD M+5DE N%5DF N+5E0
S+5E1 9+5E2 P%5E3 P+5E4 C%5E5 C+5E6 Q+5E7 R+5E8 W+5E9 T+5EA hI5B4 cE5B5 sE5B6 pA5B7 qA5B8 hO5B9 qU5BB
dq5BC vOFB4B sUFB35
"""
# Accent code: its combining mark, and the letters that take it in either case.
_ACCENTS = {
    "`": ("\u0300", "aeiou"),
    "'": ("\u0301", "aceinosuyz"),
    "^": ("\u0302", "aeiou"),
    "~": ("\u0303", "ano"),
    "!": ("\u0307", "z"),
    '"': ("\u0308", "aeiouy"),
    "o": ("\u030a", "au"),
    ":": ("\u030b", "ou"),
    "<": ("\u030c", "cdegnrstz"),
    ",": ("\u0327", "cst"),
    ";": ("\u0328", "ae"),
}
_CHARACTERS = {
    **{
        letter + code: unicodedata.normalize("NFC", letter + mark)
        for code, (mark, letters) in _ACCENTS.items()
        for letter in letters + letters.upper()
    },
    **{item[:2]: item[2:] for item in _SYMBOLS.split()},
    **{item[:2]: chr(int(item[2:], 16)) for item in _CODE_POINTS.split()},
    # The escapes of Praat's text style marks.
    **{f"{mark} ": mark for mark in "%#^_"},
}
_TRIGRAPH = re.compile(r"\\(bs|[^\\\n]{2})")


def decode_trigraphs(text: str) -> str:
    """Replace each known trigraph with its character. Any other backslash is unchanged."""
    return _TRIGRAPH.sub(lambda match: _CHARACTERS.get(match[1], match[0]), text)
