import json
import random
import re

import pytest

from fewhours.errors import UserError
from fewhours.scoring import compute_error_rates
from fewhours.text import Alphabet, Normalizer, infer_normalizer, summarize_orthography

GLOTTAL = ["'ato mine' kalu", "'ema' sori", "lo 'ato kalu"]
ANNOTATED = [
    "mako (inaudible) lina",
    "sopa ((laughs)) rinu",
    "nemi {cough} tola xxx",
    "kale <dog barks> basu",
    "ANA: tesu lina mako",
    "rinu [laughs] sopa",
]


def normalize_corpus(texts, lang="und", **options):
    return infer_normalizer(texts, lang, **options).many(texts)


def compute_wer(references, hypotheses, lang="und", **options):
    normalizer = infer_normalizer(references, lang, **options)
    return compute_error_rates(normalizer.many(references), normalizer.many(hypotheses))[0]


def generate_vocabulary(rng, size):
    syllables = [consonant + vowel for consonant in "ptkmnsl" for vowel in "aeiou"]
    return sorted({"".join(rng.choices(syllables, k=rng.randint(2, 3))) for _ in range(size)})


def generate_sentences(rng, vocabulary, count):
    weights = [1 / (rank + 5) for rank in range(len(vocabulary))]
    return [rng.choices(vocabulary, weights, k=rng.randint(4, 9)) for _ in range(count)]


def add_punctuation(rng, words, quotes):
    words = list(words)
    if rng.random() < 0.3:
        words[rng.randrange(len(words) - 1)] += ","
    if rng.random() < 0.2:
        start = rng.randrange(len(words))
        end = rng.randrange(start, len(words))
        words[start] = quotes[0] + words[start]
        words[end] += quotes[1]
    sentence = " ".join(words) + rng.choice("...?!")
    return sentence[0].upper() + sentence[1:]


@pytest.mark.parametrize(
    "texts",
    [
        GLOTTAL,
        ["takò:'a ne", "sa:' tho", "wenré: ki"],
        ["wenré: ki", "sa: tho ne"],
        ["!noma |kui ||gara", "n!ae ≠hau ta"],
        ["ka?a"],
        ["ka?a mo? lina", "?ato mo? tesu"],
        ["ma-ko=li te-su", "so~sopa=ri"],
        ["mag-aral"],
        ["t@ma k@ @li", "ma^ ko^ti"],
        ["ma* ko ti*", "lu ma*"],
        ["ka·ne sa· tho", "sa· ki"],
        ["ma55-ko33 ka7a 7ato"],
        ["ka.la mi.no", "tu.pa ka.la"],
        ["-ka bo -li", "na -ka -su"],
        ["ma` ko´ lu", "ko` ma´ti"],
        ["to‘g‘ri ma’no", "bo‘lim san’at"],
    ],
)
def test_marks_used_as_letters_are_kept(texts):
    assert normalize_corpus(texts) == [text.replace("’", "'") for text in texts]


@pytest.mark.parametrize(
    ("lang", "references", "hypotheses", "expected"),
    [
        ("und", GLOTTAL, ["ato mine kalu", "ema sori", "lo 'ato kalu"], 37.5),
        ("und", ["!noma |kui ||gara", "n!ae ≠hau ta"], ["||noma !kui |gara", "n|ae !hau ta"], 83.33),
        ("km", ["ខ្ញុំ\u200bទៅ\u200bផ្សារ\u200bថ្ងៃ\u200bនេះ"], ["ខ្ញុំ\u200bទៅ\u200bសាលា\u200bថ្ងៃ\u200bនេះ"], 20),
        ("sd", ["مان ۽ تون گھر ۾ آھيون ھاڻي"], ["مان تون گھر آھيون ھاڻي"], 28.57),
        ("mn", ["ᠬᠠᠷ\u180eᠠ ᠮᠣᠷᠢ"], ["ᠬᠠᠷᠠ ᠮᠣᠷᠢ"], 50),
        ("fa", ["\u064a\u0643 \u0643تاب خوب"], ["\u06cc\u06a9 \u06a9تاب خوب"], 0),
        ("ps", ["سړ\u064a"], ["سړ\u06cc"], 100),
        ("si", ["ක\u0dd9\u0dd9රාටික මිනිසා"], ["ක\u0ddbරාටික මිනිසා"], 0),
        ("ar", ["السعر ٣٫٥ دينار فقط"], ["السعر 3.5 دينار فقط"], 0),
        ("sw", ["<unk> mimi ninasoma [noise]", "wewe <UNK> gazeti"], ["mimi ninasoma", "wewe gazeti"], 0),
    ],
)
def test_wer_counts_letters_and_ignores_encoding_variants(lang, references, hypotheses, expected):
    assert compute_wer(references, hypotheses, lang) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["'Hello,' he said: come!", "Why? 'No reason'."], ["hello he said come", "why no reason"]),
        (["hello, world, again", "what? yes! no; fine"], ["hello world again", "what yes no fine"]),
        (["'Kalu sori", "lo tesu.'"], ["kalu sori", "lo tesu"]),
        (["¿Qué? ¡Sí! -dijo- *muy* bien"], ["qué sí dijo muy bien"]),
        (["你好,世界。再见,朋友"], ["你好 世界 再见 朋友"]),
        (["Ka?a lina?", "Mo? ka?a, lina!", "Lina mo??"], ["ka?a lina", "mo? ka?a lina", "lina mo?"]),
        (["‘lo 'ato’ kalu", "mine' ‘sori’"], ["lo 'ato kalu", "mine' sori"]),
        (["lo 'ato kalu", "mine' lo", "'kalu sori' lo"], ["lo 'ato kalu", "mine' lo", "kalu sori lo"]),
        (["그는 '역대 최고'라고 말했다"], ["그는 역대 최고'라고 말했다"]),
        (["t@ma 5% 10:30 ta:ko"], ["t@ma 5 % 10:30 ta:ko"]),
        (["ma-ko--li - tesu"], ["ma-ko li tesu"]),
    ],
)
def test_quotation_marks_and_sentence_punctuation_are_removed(texts, expected):
    assert normalize_corpus(texts) == expected


@pytest.mark.parametrize("mark", "'?!:@^*~=|#+&%$/_·≠§\\")
@pytest.mark.parametrize("seed", range(3))
def test_generated_orthography_keeps_its_letter_and_drops_punctuation(mark, seed):
    rng = random.Random(f"{mark}{seed}")
    positions = [("medial",), ("initial", "medial", "final"), ("medial", "final")][seed]
    vocabulary = generate_vocabulary(rng, 40)
    for index in range(0, len(vocabulary), 3):
        word = vocabulary[index]
        offset = {"initial": 0, "medial": 2, "final": len(word)}[positions[index // 3 % len(positions)]]
        vocabulary[index] = word[:offset] + mark + word[offset:]
    rng.shuffle(vocabulary)
    sentences = generate_sentences(rng, vocabulary, 200)
    quotes = rng.choice(["''", '""', "“”", "‘’", "«»"])
    texts = [add_punctuation(rng, words, quotes) for words in sentences]
    expected = [" ".join(words) for words in sentences]

    normalizer = infer_normalizer(texts)
    assert normalizer.many(texts) == expected
    assert normalizer.many(expected) == expected
    assert normalizer.many(vocabulary) == vocabulary
    assert compute_wer(texts, [text.replace(mark, "") for text in expected]) > 0


def test_typos_and_urls_in_ordinary_text_do_not_create_letters():
    rng = random.Random(0)
    vocabulary = generate_vocabulary(rng, 300)
    texts = [add_punctuation(rng, words, "''") for words in generate_sentences(rng, vocabulary, 400)]
    texts += [f"{rng.choice(vocabulary)}{mark}{rng.choice(vocabulary)}" for mark in ",.:;?!/" * 4]
    texts += [f"https://example.org/{word}?q=a_b {word}@example.org" for word in vocabulary[:30]]
    texts += [f"'{vocabulary[0]} {vocabulary[1]}", f"{vocabulary[2]} {vocabulary[3]}'"]
    assert infer_normalizer(texts).letter_marks == ""


@pytest.mark.parametrize("seed", range(20))
def test_inferred_normalizer_is_idempotent_and_context_free(seed):
    rng = random.Random(seed)
    characters = "aakkiiÉ5   " + "".join(rng.sample("'’‘?!:.,-*@%|·\"\u200d", 5))
    texts = ["".join(rng.choices(characters, k=rng.randrange(20))) for _ in range(60)]
    normalizer = infer_normalizer(texts, keep_case=seed % 4 == 0)
    # The leading words prevent a match as a speaker prefix.
    texts = [f"o o o {text}" for text in texts]
    normalized = normalizer.many(texts)
    assert normalizer.many(normalized) == normalized
    for text, expected in zip(texts, normalized, strict=True):
        words = [word for token in text.split() for word in normalizer(f"o o o {token}").split()[3:]]
        assert words == expected.split()


def test_compound_hyphen_splits_words_in_a_standard_orthography():
    assert normalize_corpus(["A well-known fact, the boys' hats."], "en") == [
        "a well known fact the boys hats"
    ]


def test_cherokee_is_case_folded_to_its_ordinary_letters():
    assert normalize_corpus(["ᎠᎹ ᎤᏍᏗ", "Ꭰꮉ"]) == ["ᎠᎹ ᎤᏍᏗ", "ᎠᎹ"]


def test_contrastive_case_is_reported_and_can_be_kept():
    texts = ["Tala paNi", "tala pani"]
    assert summarize_orthography(texts, infer_normalizer(texts)).is_case_contrastive
    assert not summarize_orthography(["Tala pani"], infer_normalizer(texts)).is_case_contrastive
    assert compute_wer(texts, ["tala pani"] * 2, keep_case=True) == 50
    assert normalize_corpus(["IŞIK"], "tr", keep_case=True) == ["IŞIK"]


@pytest.mark.parametrize(
    ("text", "separator"), [("ང་ཁྱིམ་ལ་འགྲོ།", "་"), ("ខ្ញុំ\u200bទៅ\u200bផ្សារ។", "\u200b"), ("ሰላም፡ለዓለም፡ይሁን።", "፡")]
)
def test_word_separator_splits_words_and_is_restored(text, separator):
    normalizer = infer_normalizer([text])
    assert normalizer(text).split() == text[:-1].split(separator)
    assert normalizer.restore_separators(normalizer(text)) == text[:-1]
    assert normalizer.split_words(text) == text.split(separator)


@pytest.mark.parametrize(("text", "mark"), [("ང་ཁྱིམ་ལ་འགྲོ", "་"), ("ka, mo-", "-"), ("kalu! sori", "!")])
def test_mark_mapped_to_itself_is_kept(text, mark):
    expected = text.replace(",", "")
    assert normalize_corpus([text], replacements={mark: mark}) == [expected]
    assert Normalizer.for_language("und").with_replacements({mark: mark})(text) == expected


def test_mark_mapped_to_another_mark_is_not_deleted():
    assert normalize_corpus(["kaʔa ma-ko"], replacements={"*ʔ*": "?", "*-*": "-"}) == ["ka?a mako"]


def test_letters_parameter_replaces_the_inferred_marks():
    assert normalize_corpus(["ka?a mo! ’ato"], letters="!’") == ["ka a mo! 'ato"]
    assert normalize_corpus(["ma-ko ka?a"], letters="") == ["ma ko ka a"]
    with pytest.raises(UserError) as error:
        infer_normalizer([], letters="<")
    assert (error.value.code, error.value.parameter) == ("bracket_as_letter", "letters")


def test_tone_digits_are_not_reported_as_numbers():
    normalizer = infer_normalizer(["ma55 ko33 ka²", "ti35 ma55"])
    assert normalizer.unspoken("ma55 ka² 35 1990s") == ["35", "1990s"]


def test_notes_and_speaker_prefixes_are_not_labels():
    normalizer = infer_normalizer(ANNOTATED)
    expected = ["mako lina", "sopa rinu", "nemi tola", "kale basu", "tesu lina mako", "rinu sopa"]
    assert normalizer.many(ANNOTATED) == expected
    assert [normalizer.is_unintelligible(text) for text in ANNOTATED] == [True, False, True] + [False] * 3


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["mako (lina tesu) sopa"], ["mako lina tesu sopa"]),
        (["mako [lina] sopa", "lina [noise]"], ["mako lina sopa", "lina"]),
        (["mako [telefon] sopa", "lina (RISAS)"], ["mako sopa", "lina"]),
        (["mako (nauraa) sopa", "lina (nauraa)"], ["mako sopa", "lina"]),
        (["tʰi˩˥ <kʰv˧ ɲi˥ wɤ˩> ɲi˥", "mv˩ {a door}  a"], ["tʰi˩˥ kʰv˧ ɲi˥ wɤ˩ ɲi˥", "mv˩ a"]),
        (["s<um>ulat ka(l)u"], ["sumulat kalu"]),
        (["Amina Juma: Mimi nina", "Baraka: Wewe una"], ["mimi nina", "wewe una"]),
        (["राम: घर", "सीता: पानी", "राम: चलो", "सीता: हाँ"], ["घर", "पानी", "चलो", "हाँ"]),
        (["ANA: wenré: ki", "BEN: ta:ko"], ["wenré: ki", "ta:ko"]),
        (["Wenré: ki.", "Ta:ko ne.", "Ne wenré: ki."], ["wenré: ki", "ta:ko ne", "ne wenré: ki"]),
    ],
)
def test_annotations_are_distinguished_from_spoken_words(texts, expected):
    assert normalize_corpus(texts) == expected


@pytest.mark.parametrize(
    ("lang", "texts", "expected"),
    [
        ("ml", ["സംഗീതം (Carnatic Music)", "ഇത് (music)"], ["സംഗീതം carnatic music", "ഇത്"]),
        (
            "en",
            ["he (foreign minister) came", "so (soft music) (Ana laughs)"],
            ["he foreign minister came", "so"],
        ),
        ("ko", ["영화 <기생충>을 봤다", "그래 <웃음> <unk>"], ["영화 기생충을 봤다", "그래"]),
        ("und", ["ña1'a(3)=e2 ka4=ra2"], ["ña1'a3=e2 ka4=ra2"]),
        ("und", ["Note: bring water.", "Warning: it is hot."], ["note bring water", "warning it is hot"]),
    ],
)
def test_spoken_words_in_the_form_of_annotations_are_kept(lang, texts, expected):
    assert normalize_corpus(texts, lang) == expected


def test_prefix_that_is_an_ordinary_word_is_not_a_speaker():
    texts = ["KUTOKA: Waziri alisema.", "JUMA: Ametoka.", *(f"Juma kutoka {word}." for word in "abcdefgh")]
    assert normalize_corpus(texts, "sw")[:2] == ["kutoka waziri alisema", "ametoka"]


@pytest.mark.parametrize(
    "texts",
    [
        ["He said 'hello and left.", "We went home."],
        ["what?no way", "it is fine"],
        ["Yes? no? maybe? okay", "Ready? set? go!"],
        ["Hola, ¿vienes? no, ¿verdad? sí", "¡Ay! no, ¡ay! sí"],
        ["The students' books were lost.", "I was goin' home, 'cause it's late."],
        ['"Why?" he asked. "Stop!" she said.', "Oh! what a day; alas! he said: no."],
        ["He works for the well-known state and/or the city."],
        ["-¿Vienes? -preguntó Ana.", "-Sí -dijo él-, ahora voy."],
        ["¿Qué hora es?no lo sé, dijo 'el niño."],
    ],
)
def test_english_and_spanish_punctuation_is_never_a_letter(texts):
    assert normalize_corpus(texts) == [" ".join(re.findall(r"\w+(?:'\w+)?", text.lower())) for text in texts]


def test_letters_are_kept_in_text_that_is_mixed_with_english():
    texts = ["wa'kéhnhe' nón:we and that is the ní:wak", "it was wahèn:ron' tare' shé:kon ohne'"]
    assert normalize_corpus(texts) == texts


@pytest.mark.parametrize("typo", ["'zolo", "zolo'", "zolo?vuvu", "zolo!vuvu", "zolo:vuvu"])
def test_single_typo_in_ten_lines_is_not_a_letter(typo):
    rng = random.Random(0)
    texts = [" ".join(words) + "." for words in generate_sentences(rng, generate_vocabulary(rng, 30), 10)]
    assert infer_normalizer([*texts, f"ka {typo} ti."]).letter_marks == ""


@pytest.mark.parametrize(
    ("lang", "texts", "expected"),
    [
        ("und", ["tzʼiʼ kʼo", "tz'i' k’o"], ["tzʼiʼ kʼo"] * 2),
        ("und", ["tz'i' k'o b'e q'ij ja'", "kʼo"], ["tz'i' k'o b'e q'ij ja'", "k'o"]),
        ("und", ["ʻike i ka iʻa", "‘ike i ka i'a"], ["ʻike i ka iʻa"] * 2),
        ("haw", ["ʻo wai", "ku‘u hoa"], ["ʻo wai", "kuʻu hoa"]),
        ("und", ["oʻzbek ma'no"], ["oʻzbek ma'no"]),
        ("uz", ["tog‘ o‘zbek ma’no", "togʻ oʻzbek maʼno"], ["togʻ oʻzbek maʼno"] * 2),
        ("und", ["!gâi ||goas |ons", "ǃgâi ǁgoas ǀons"], ["ǃgâi ǁgoas ǀons"] * 2),
        ("und", ["ta:ko 10:30", "taːko"], ["taːko 10:30", "taːko"]),
        ("he", ['צה"ל', "צה״ל"], ["צהל"] * 2),
    ],
)
def test_lookalikes_of_one_letter_have_one_spelling(lang, texts, expected):
    normalizer = Normalizer.from_dict(json.loads(json.dumps(infer_normalizer(texts, lang).to_dict())))
    assert normalizer.many(texts) == normalizer.many(expected) == expected


def test_hypothesis_may_use_another_apostrophe_than_the_reference():
    assert compute_wer(["kʼo bʼe"], ["k'o b’e"]) == compute_wer(["k'o b'e"], ["kʼo bꞌe"]) == 0


def test_summary_counts_alphabet_dropped_characters_and_notes():
    texts = ["ANA: Ka?a, ka (laughs) a?", "Ka?a a xxx."]
    summary = summarize_orthography(texts, infer_normalizer(texts))
    assert summary.alphabet == {"a": 7, "k": 3, "?": 2}
    assert summary.dropped_characters == {",": 1, "?": 1, ".": 1}
    assert (summary.notes, summary.speaker_prefixes) == ({"(laughs)": 1, "xxx": 1}, {"ANA:": 1})
    assert (summary.letter_marks, summary.unintelligible_count) == ("?", 1)
    assert "? (2)" in summary.format_lines()[0]


def test_saved_decision_round_trips_and_contains_no_speaker_name():
    texts = ["Zenaida: 'ato mine' kalu", "Zenaida: lo 'ato", "QUIRINO: 'kalu lo' kalu lo"]
    normalizer = infer_normalizer(texts)
    saved = json.dumps(normalizer.to_dict())
    assert Normalizer.from_dict(json.loads(saved)) == normalizer
    assert "zenaida" not in saved.lower() and "quirino" not in saved.lower()
    assert "z" not in Alphabet.from_texts(normalizer.many(texts)).labels


def test_retraining_keeps_the_letters_and_replacements_of_the_base():
    base = infer_normalizer(["ka?a"], replacements={"2": "lua"}, keep_case=True)
    assert infer_normalizer(["n!ae"], base=base)("Ka?a n!ae 2") == "Ka?a n!ae lua"
