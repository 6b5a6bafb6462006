"""Export to CTranslate2, in the layout that faster-whisper loads."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import transformers

from fewhours.audio import SAMPLE_RATE
from fewhours.errors import UserError
from fewhours.lm import LanguageModel
from fewhours.model_store.parity import ParityProbe
from fewhours.models.export_support import reject_components


def write_ctranslate2(probe: ParityProbe, lm: LanguageModel | None, output_directory: Path) -> float:
    model = probe.reference
    reject_components(
        {f"a {model.config.model_type} model": not model.supports_ctranslate2}, "Set `to` to onnx."
    )
    with TemporaryDirectory(dir=output_directory.parent) as checkpoint:
        model.export_to_transformers(Path(checkpoint), lm)
        try:
            import ctranslate2
        except ImportError:
            raise UserError(
                "this export needs CTranslate2. Run: pip install ctranslate2",
                code="missing_dependency",
                parameter="to",
            ) from None
        copied_files = ["tokenizer.json", "preprocessor_config.json"]
        converter = ctranslate2.converters.TransformersConverter(checkpoint, copy_files=copied_files)
        converter.convert(str(output_directory), quantization="float16", force=True)
    return _measure_difference(ctranslate2, probe, output_directory)


def _measure_difference(ctranslate2: Any, probe: ParityProbe, directory: Path) -> float:
    """Return the mean relative error of the teacher-forced token probabilities that CTranslate2 exposes."""
    converted = ctranslate2.models.Whisper(str(directory), compute_type="float32")
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(directory)
    runner, tokenizer, prefix = probe.reference.runner, probe.reference.tokenizer, probe.reference.prefix
    assert tokenizer and prefix
    relative_errors: list[float] = []
    for clip, text in zip(probe.clips, probe.texts, strict=True):
        if not (tokens := tokenizer.encode(text)[: runner.max_positions - 1 - len(prefix)]):
            continue
        features = extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="np").input_features
        storage = ctranslate2.StorageView.from_array(np.ascontiguousarray(features))
        [alignment] = converted.align(storage, prefix[:-1], [tokens], features.shape[-1])
        decoder_input = np.array([prefix + tokens[:-1]], np.int64)
        log_probs, _ = runner.step(decoder_input, runner.encode(clip)[0], None, [])
        # CTranslate2 normalizes over the text tokens only.
        probabilities = np.exp(log_probs[0, len(prefix) - 1 :, : tokenizer.end_token])
        expected = probabilities[range(len(tokens)), tokens] / probabilities.sum(1)
        actual = alignment.text_token_probs
        relative_errors += (abs(expected - actual) / np.maximum(expected, actual)).tolist()
    if not relative_errors:
        raise UserError(
            "the model produces no text for the audio of the parity check. Set `check` to recorded speech.",
            code="empty_parity_text",
            parameter="check",
        )
    return float(np.mean(relative_errors))
