"""Tuning a CTC model's beam search on dev, and comparing models by their dev error rates with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from torch import Tensor

from fewhours.decoding import Decoder, Weights
from fewhours.decoding.confidence import calibrate_confidence
from fewhours.model_store.directory import LanguageConfig
from fewhours.scoring import compute_error_rates
from fewhours.text import Alphabet
from fewhours.training.distributed import run_on_main_process
from fewhours.training.settings import DecodingSettings
from fewhours.workflows.train.data import LanguageData, TrainingData
from fewhours.workflows.train.language_model import write_language_model

type DevLogProbs = Mapping[str, list[Tensor]]


@dataclass(frozen=True)
class DevResult:
    languages: dict[str, LanguageConfig]
    wer: float
    """In percent, averaged over languages with equal weights, as is `cer`."""
    cer: float

    @classmethod
    def from_rates(
        cls, languages: dict[str, LanguageConfig], rates: Iterable[tuple[float, float]]
    ) -> DevResult:
        wer, cer = map(fmean, zip(*rates, strict=True))
        return cls(languages, wer, cer)

    def is_worse_than(self, other: DevResult) -> bool:
        return has_worse_rates((self.wer, self.cer), (other.wer, other.cer))


def has_worse_rates(rates: tuple[float, float], other_rates: tuple[float, float]) -> bool:
    """Compare (WER, CER) pairs. CER counts too, because WER barely changes in a script without spaces."""
    return rates[0] > other_rates[0] or sum(rates) > sum(other_rates)


def remove_language_tags(labels: Sequence[str]) -> Alphabet:
    return Alphabet(tuple(label for label in labels if len(label) <= 1))


def build_decoder(
    language: LanguageData,
    labels: Sequence[str],
    settings: DecodingSettings,
    weights: Mapping[str, float] | None = None,
) -> Decoder:
    """Return a decoder with the cached LM of `language`, and with `weights` or else the untuned ones."""
    lm = write_language_model(None, language, remove_language_tags(labels), settings)
    default_weights = Weights.plain() if settings.lm == "plain" else None
    return Decoder(labels, lm, weights=Weights(**weights) if weights else default_weights)


def get_beam_width(decoder: Decoder, beam_width: int) -> int:
    """Without an LM, the search is greedy."""
    return beam_width if decoder.lm else 1


def score_dev(
    decoder: Decoder, beam_width: int, language: LanguageData, log_probs: Sequence[Tensor]
) -> tuple[float, float]:
    """Return the dev WER and CER in percent."""
    hypotheses = decoder.decode_batch(log_probs, get_beam_width(decoder, beam_width))
    references = [clip.text for clip in language.split.dev]
    return compute_error_rates(references, language.normalizer.many([result.text for result in hypotheses]))


def tune_on_dev(
    data: TrainingData,
    labels: Sequence[str],
    log_probs: DevLogProbs,
    settings: DecodingSettings,
    decoders: Mapping[str, Decoder] | None = None,
) -> DevResult:
    """Tune each language's decoder weights, calibrate its confidence, and score dev with them.

    `decoders`, by language code, replace those with the LMs of `data`.
    """

    def tune_languages() -> DevResult:
        languages, rates = {}, []
        for language_code, language in data.items():
            decoder, references = (
                decoders[language_code] if decoders else build_decoder(language, labels, settings),
                [c.text for c in language.split.dev],
            )
            if settings.lm == "tuned":
                decoder = decoder.tune(log_probs[language_code], references)
            beam_width = get_beam_width(decoder, settings.beam)
            calibration = calibrate_confidence(decoder, log_probs[language_code], references, beam_width)
            languages[language_code] = LanguageConfig(
                normalizer=language.normalizer.to_dict(),
                decoder_weights=asdict(decoder.weights) if decoder.lm else None,
                beam=settings.beam,
                calibration=calibration._asdict(),
            )
            rates.append(score_dev(decoder, settings.beam, language, log_probs[language_code]))
        return DevResult.from_rates(languages, rates)

    return run_on_main_process(tune_languages)
