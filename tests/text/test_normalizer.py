import json
import random
import unicodedata

import pytest

from fewhours.errors import UserError
from fewhours.text import Normalizer, normalize
from fewhours.text.languages import LANGUAGES

SRI = "\u0dc1\u0dca\u200d\u0dbb\u0dd3"


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("en", '  "Well—it’s TWO-fold,"\tshe\nsaid… ', "well it's two fold she said"),
        ("en", "'quoted' ﬁne Ｗｉｄｅ soft\u00adware 🙂", "quoted fine wide software"),
        ("en", "$3.50, or 1,000% at 10:30.", "$ 3.50 or 1,000 % at 10:30"),
        ("en", "İzmir IŞIK", "izmir işik"),
        ("tr", "İzmir IŞIK", "izmir ışık"),
        ("tr", "I\u0307zmir’de MI\u0307LLI\u0302", "izmir'de millî"),
        ("sw", "ng’ombe ng'ombe ngʼombe", "ng'ombe ng'ombe ng'ombe"),
        ("ml", "അവ\u0d28\u0d4d\u200d", "അവ\u0d7b"),
        ("und", "അവ\u0d28\u0d4d\u200d", "അവ\u0d7b"),
        ("ml", "ആണ്\u200c എൻ്റെ എന്\u200dറെ അവ൪", "ആണ് എന്റെ എന്റെ അവർ"),
        ("ta", unicodedata.normalize("NFD", "கொடு"), "க\u0bcaடு"),
        ("kn", "ಬೆ೦ಗಳೂರು ೧೦", "ಬೆಂಗಳೂರು 10"),
        ("te", "ఆన్\u200cలైన్", "ఆన్లైన్"),
        ("hi", "वह अाया। २४५", "वह आया 245"),
        ("mr", "दुसर्\u200dया", "दुस\u0931्या"),
        ("gu", "અાજે.", "આજે"),
        ("bn", "হঠাত্\u200d র\u200d্যাব", "হঠাৎ র\u200d্যাব"),
        ("si", f"\u200d{SRI}\u200c ලං\u200dකා", f"{SRI} ලංකා"),
        ("dv", "ބަސް، ބިސް؟", "ބަސް ބިސް"),
        ("ko", "‘서울’에서 “책”을 한·미", "서울에서 책을 한 미"),
        ("el", "ΟΔΟΣ.", "οδος"),
        ("quc", "Ri ak’ xutij ri kinaq'.", "ri ak' xutij ri kinaq'"),
        ("sm", "‘O a‘u ‘ua alu", "'o a'u 'ua alu"),
        ("moh", "Kanien’ké:ha: ó:nen", "kanien'ké:ha ó:nen"),
        ("fr", "'Il a dit 'non', c’est tout!' ‘Oui’", "il a dit non c'est tout oui"),
        ("pa", "'ਪਾਣੀ", "ਪਾਣੀ"),
        ("tr", "İzmir’de IŞIK, 25%!", "izmir'de ışık 25 %"),
        ("pa", "\u0a05\u0a3e\u0a2e", "\u0a06\u0a2e"),
        ("th", "\u0e40\u0e40\u0e21\u0e27", "\u0e41\u0e21\u0e27"),
        ("und", "l\u0334a d\u0322a", "ɫa ɖa"),
        ("ro", "Ţară şi", "țară și"),
        ("de", "Straße", "straße"),
        ("en", "the boys' hats:caps", "the boys hats caps"),
    ],
)
def test_normalize_applies_default_rules(lang, text, expected):
    assert normalize(text, lang) == expected


@pytest.mark.parametrize(
    "word",
    ["காடு", "ބަސް", SRI, "kʰa", "ọ̀rọ̀", "kʼaʔ", "ma²", "ma˧˥", "น้ำ", "می\u200cروم", "col·legi", "\ue000a"],
)
def test_unlisted_language_keeps_letters_and_combining_marks(word):
    assert normalize(f"«{word}»,", "xyz") == unicodedata.normalize("NFC", word)


@pytest.mark.parametrize("code", ["ml", "ML", "ml-IN", "ml_IN", "mal", "mal_Mlym", " Malayalam"])
def test_language_code_aliases_give_the_same_normalizer(code):
    assert Normalizer.for_language(code) == Normalizer.for_language("ml")


def test_unspoken_lists_digits_and_symbols():
    normalizer = Normalizer.for_language("dv")
    assert normalizer.unspoken("ބަސް 245، \ufdf2 5%") == ["245", "\ufdf2", "5", "%"]
    assert normalizer.unspoken("ބަސް، ބިސް") == []


@pytest.mark.parametrize("lang", [*LANGUAGES, "fa", "ar", "und"])
def test_normalizer_is_idempotent_and_batch_invariant(lang):
    normalizer = Normalizer.for_language(lang)
    rng = random.Random(0)
    rule_characters = "".join(old + new for old, new in normalizer.before + normalizer.after)
    variants = "".join(old + new for old, new in normalizer.variants)
    common = "aIİß ''’.,5٣%\n\u200c\u200d\u200b\u0307\u0301"
    pools = [
        rule_characters,
        variants[:60],
        variants[-30:],
        common,
        rule_characters[-60:] + common,
        [chr(rng.randrange(0x11000)) for _ in range(3000)],
    ]
    texts = ["".join(rng.choices(pool, k=rng.randrange(9))) for pool in pools for _ in range(700)]
    once = normalizer.many(texts)
    assert once == [normalizer(text) for text in texts]
    assert normalizer.many(once) == once
    assert all(unicodedata.is_normalized("NFC", text) for text in once)


def test_saved_normalizer_applies_its_stored_rules():
    original = Normalizer.for_language("tr").with_replacements({"2": "iki"})
    serialized = json.loads(json.dumps(original.to_dict()))
    assert Normalizer.from_dict(serialized) == original
    assert Normalizer.from_dict({**serialized, "before": []})("IŞIK 2") == "işik iki"


@pytest.mark.parametrize(
    ("overrides", "code"),
    [
        ({"version": 99}, "newer_format_version"),
        ({"orthography": {}}, "corrupt_normalizer"),
        ({"annotations": None}, "corrupt_normalizer"),
        ({"variants": [["", "a"]]}, "corrupt_normalizer"),
    ],
)
def test_from_dict_rejects_invalid_data(overrides, code):
    with pytest.raises(UserError) as error:
        Normalizer.from_dict(Normalizer.for_language("sw").to_dict() | overrides)
    assert error.value.code == code


def test_version_1_normalizer_keeps_its_behavior_and_format():
    serialized = {
        "version": 1,
        "language": "und",
        "characters": (),
        "before": (),
        "after": (),
        "replacements": (),
    }
    normalizer = Normalizer.from_dict(serialized)
    assert normalizer("ANA: n!ae [noise] xxx Ꭰ \u0dd9\u0dd9") == "ana n ae noise xxx ꭰ \u0dd9\u0dd9"
    assert normalizer.to_dict() == serialized
    assert Normalizer.from_dict(serialized | {"replacements": [["་", "་"]]})("ང་ལ") == "ངལ"


def test_every_encoding_variant_normalizes_like_its_preferred_form():
    normalizer = Normalizer.for_language("und")
    variants, preferred = zip(*normalizer.variants, strict=True)
    assert normalizer.many(f"o{text}o" for text in variants) == normalizer.many(
        f"o{text}o" for text in preferred
    )


def test_normalize_accepts_letters_and_keep_case():
    assert normalize("“N!ae ka?a”", letters="!", keep_case=True) == "N!ae ka a"


@pytest.mark.parametrize("rule", [["(", ""], ["a", "\\9"], ["a"], ["a", None], 7])
@pytest.mark.parametrize("table", ["before", "after"])
def test_from_dict_rejects_invalid_rule(table, rule):
    with pytest.raises(UserError) as error:
        Normalizer.from_dict(Normalizer.for_language("sw").to_dict() | {table: [rule]})
    assert error.value.code == "corrupt_normalizer"


def test_bulk_path_matches_per_line_normalization():
    rng = random.Random(0)
    pool = "aeΣΟ.'  \u0301\u0323\u0316\u212bé\u0958\u093c\u094d\u0d46\u0d3e\u0d57ക\u1100\u1161\u11a8가"
    pool += "अा\u0953\udc80"
    texts = ["".join(rng.choices(pool, k=rng.randrange(7))) + " " * 12 for _ in range(5000)]
    normalizer = Normalizer.for_language("und")
    assert normalizer.many(texts) == [normalizer(text) for text in texts]
