import json
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import FAST_CTC_SETTINGS, WORDS, raises_user_error, save_tiny_checkpoint, write_corpus

import fewhours
from fewhours.corpus import Clip, Utterance
from fewhours.export.exporting import export
from fewhours.model_store import resolve_model
from fewhours.training.distillation import compute_kl_loss, warp_frequencies
from fewhours.training.recipe import read_recipe
from fewhours.training.trainer import Trainer
from fewhours.vad.chunking import split_audio
from fewhours.workflows.distill.pipeline import METADATA_BYTES, DistillationPipeline, limit_epochs
from fewhours.workflows.train import speech_chunks

STUDENT_SETTINGS = {
    "encoder.layers": 1,
    "encoder.frozen": 0,
    "encoder.averaged": 1,
    "head.width": 32,
    "head.blocks": 1,
    "augment.time_mask": 0.02,
    "distillation.frequency_mask": 0.05,
    "training.epochs": 10,
    "training.batch_seconds": 6,
    "training.learning_rate": 0.01,
    "training.precision": "fp32",
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A corpus with capitals and punctuation, a student checkpoint, and a teacher with a large LM."""
    directory = tmp_path_factory.mktemp("distill")
    corpus = write_corpus(directory / "corpus", transform_text=lambda text: f"{text.capitalize()}.")
    save_tiny_checkpoint("whisper", directory / "student-checkpoint")
    generator = np.random.default_rng(0)
    words = [*WORDS * 200, *("".join(generator.choice(list("amiku"), 7)) for _ in range(3000))]
    sentences = (" ".join(row) for row in generator.choice(words, (3000, 5)))
    (directory / "text.txt").write_text("\n".join(sentences))
    fewhours.train(
        corpus,
        "xx",
        out=directory / "teacher",
        text=directory / "text.txt",
        model=save_tiny_checkpoint("w2v-bert", directory / "teacher-checkpoint"),
        recipe="laptop",
        settings=FAST_CTC_SETTINGS | {"training.epochs": 10},
    )
    return directory


def run_distill(workspace, output_directory, settings=(), **options):
    settings = STUDENT_SETTINGS | {"model": str(workspace / "student-checkpoint"), **dict(settings)}
    return fewhours.distill(
        workspace / "teacher", workspace / "corpus", out=output_directory, settings=settings, **options
    )


@pytest.fixture(scope="module")
def result(workspace):
    return run_distill(workspace, workspace / "student")


def test_student_is_int8_model_with_teacher_orthography_and_splits(workspace, result):
    teacher, student = (resolve_model(workspace / name).directory for name in ("teacher", "student"))
    assert result.cer < 10
    assert student.config.labels == teacher.config.labels
    assert student.config.languages["xx"].normalizer == teacher.config.languages["xx"].normalizer
    assert student.read_clip_splits() == teacher.read_clip_splits()
    for filename in ("xx.lm", "xx.postprocessor.json"):
        assert student.config.checksums[filename] == teacher.config.checksums[filename]
    assert [ancestor.name for ancestor in student.config.lineage] == [
        "student-checkpoint",
        "teacher",
        "teacher-checkpoint",
    ]
    assert load_file(student.path / "model.safetensors")["encoder.layers.0.fc1.weight"].dtype == torch.int8
    assert fewhours.evaluate(student.path, workspace / "corpus").cer == result.cer


def test_report_compares_teacher_and_student(workspace, result):
    teacher, student = result.comparison
    assert teacher.cer == fewhours.evaluate(workspace / "teacher", workspace / "corpus").cer
    assert (student.wer, student.cer) == (result.wer, result.cer)
    assert student.network_megabytes == (result.path / "model.safetensors").stat().st_size / 1e6
    assert min(teacher.speed, student.speed) > 0
    assert (
        json.loads((result.path / "training.json").read_text("utf-8"))["comparison"][1] == student._asdict()
    )
    report = (result.path / "report.html").read_text(encoding="utf-8")
    assert ">teacher</td>" in report and ">student</td>" in report


def test_model_card_attributes_lm_to_teacher(result, tmp_path):
    export(result.path, "onnx", tmp_path)
    assert "from which this one was distilled" in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_size_limit_prunes_lm_without_retraining(workspace, result, tmp_path, monkeypatch):
    monkeypatch.delattr(Trainer, "run_steps")
    teacher, student = result.comparison
    max_megabytes = student.network_megabytes + METADATA_BYTES / 1e6 + teacher.lm_megabytes / 2
    pruned = run_distill(workspace, tmp_path, {"distillation.max_megabytes": max_megabytes})
    assert 0 < pruned.comparison[1].lm_megabytes < teacher.lm_megabytes / 2
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1e6 * max_megabytes
    assert pruned.cer < 10


def test_student_learns_from_teacher_alone_with_untranscribed_audio(workspace, tmp_path, monkeypatch):
    # The voice activity detector does not classify tones as speech.
    monkeypatch.setattr(speech_chunks, "generate_speech_chunks", split_audio)
    untranscribed = [write_corpus(tmp_path / "audio", 4, seed=1), workspace / "corpus"]
    settings = {"distillation.teacher_weight": 1}
    result = run_distill(workspace, tmp_path / "student", settings, untranscribed=untranscribed)
    assert result.evaluation.without_lm.cer < 20
    [note] = [note for note in result.evaluation.notes if "untranscribed" in note]
    # The corpus is excluded, and so is any new clip whose tones match a fingerprint in it.
    assert all(1 <= int(count) <= 4 for count in re.search(r"(\d+) clip.*?(\d+) clip", note).groups())


def test_partly_frozen_student_keeps_its_dev_error_rate_when_saved(workspace, tmp_path):
    settings = {"encoder": {"layers": 3, "frozen": 2, "averaged": 3}, "distillation.frequency_mask": 0}
    result = run_distill(workspace, tmp_path, settings | {"training.epochs": 5})
    assert resolve_model(tmp_path).directory.config.network["averaged"] == 2
    dev = fewhours.evaluate(tmp_path, workspace / "corpus", split="dev")
    assert dev.without_lm.cer == pytest.approx(result.history.best.dev.cer, abs=3)
    assert result.cer < 20


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"distillation.max_megabytes": 1}, "student_too_large"),
        (
            {"distillation.frequency_warp": 0.2, "encoder.frozen": 1, "distillation.frequency_mask": 0},
            "setting_has_no_effect",
        ),
        ({"adapting.epochs": 1}, "setting_has_no_effect"),
        ({"decoding.order": 3}, "setting_has_no_effect"),
    ],
)
def test_invalid_settings_are_rejected(workspace, tmp_path, settings, code):
    with raises_user_error(code, parameter=next(iter(settings))):
        run_distill(workspace, tmp_path, settings)


def test_clips_that_teacher_cannot_label_are_excluded(workspace):
    recipe = read_recipe(
        "student", {"model": str(workspace / "student-checkpoint"), "encoder.frozen": "100%"}
    )
    pipeline = DistillationPipeline(recipe, resolve_model(workspace / "teacher"))
    utterance = Utterance(id="clip", audio=workspace, text="")
    clips = [
        Clip(utterance, text, seconds * 16_000, "") for text, seconds in (("a", 30), ("a", 31), ("z", 1))
    ]
    assert [bool(pipeline.find_exclusion_reason(clip)) for clip in clips] == [False, True, True]


def test_unsupported_models_are_rejected(workspace, tmp_path):
    with raises_user_error("unsupported_student"):
        run_distill(workspace, tmp_path, {"model": str(workspace / "teacher-checkpoint")})
    with raises_user_error("unsupported_teacher"):
        fewhours.distill(workspace / "teacher-checkpoint", workspace / "corpus", out=tmp_path)


@pytest.mark.parametrize(("corpus_hours", "expected"), [(0.25, 40), (1.5, 10), (1000, 1)])
def test_max_hours_limits_epochs(corpus_hours, expected):
    assert limit_epochs(read_recipe("student"), 3600 * corpus_hours).epochs == expected


def test_embed_batch_matches_single_clips(workspace):
    encoder = resolve_model(workspace / "student-checkpoint").load_encoder(1)
    spectrograms = [torch.randn(step_count, 80) for step_count in (10, 63, 64, 3000)]
    torch.testing.assert_close(encoder.embed_batch(spectrograms), list(map(encoder.embed, spectrograms)))


def test_kl_loss_aligns_stretched_frames_and_ignores_padding():
    torch.manual_seed(0)
    targets = [torch.randn(frame_count, 4).log_softmax(-1) for frame_count in (5, 3)]
    log_probs = torch.randn(2, 8, 4).log_softmax(-1)
    lengths, factors = torch.tensor([5, 6]), [1.0, 2.0]
    assert compute_kl_loss(log_probs, lengths, targets, factors, 2) > 1
    log_probs[0, :5], log_probs[1, :6] = targets[0], targets[1].repeat_interleave(2, 0)
    assert compute_kl_loss(log_probs, lengths, targets, factors, 2).abs() < 1e-5


def test_warp_frequencies_moves_peak():
    spectrogram = torch.eye(80)[[40]]
    assert [int(warp_frequencies(spectrogram, factor).argmax()) for factor in (0.9, 1, 1.1)] == [36, 40, 44]
