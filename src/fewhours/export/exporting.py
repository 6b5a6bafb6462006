"""`export`: write the model to a temporary directory, check its parity, then rename the directory."""

from dataclasses import asdict
from pathlib import Path

from transformers.utils.logging import disable_progress_bar

from fewhours.audio import Samples, load_audio
from fewhours.errors import UserError
from fewhours.execution.progress import track_progress
from fewhours.export.card import render_model_card
from fewhours.export.result import ExportResult, Target
from fewhours.export.to_ctranslate2 import write_ctranslate2
from fewhours.export.to_onnx import write_onnx
from fewhours.export.to_sherpa_onnx import write_sherpa_onnx
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.fileio.writing import write_json, write_text
from fewhours.inference.loading import create_recognizer, load_bundled_lm
from fewhours.lm import LanguageModel
from fewhours.model_store import ModelSpec, parity, resolve_model
from fewhours.model_store.checkpoint_spec import CheckpointSpec
from fewhours.model_store.parity import PROBE_AUDIO_PATH, ParityProbe
from fewhours.model_store.saving import load_parity_clips
from fewhours.models.export_support import reject_components
from fewhours.vad.chunking import MAX_CHUNK_SECONDS

RECORD_FILENAME = "export.json"
FORMAT_VERSION = 1


def _write_transformers(probe: ParityProbe, lm: LanguageModel | None, output_directory: Path) -> float:
    return probe.measure_difference(probe.reference.export_to_transformers(output_directory, lm))


# Each writer returns the difference between the written model and the probe's reference.
WRITERS = {
    "onnx": write_onnx,
    "sherpa-onnx": write_sherpa_onnx,
    "transformers": _write_transformers,
    "ctranslate2": write_ctranslate2,
}


def export(
    model: str | Path,
    to: Target,
    out: str | Path,
    lang: str | None = None,
    *,
    check: Paths = (),
    with_lm: bool = True,
    licence: str | None = None,
    credit: str | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Write `model` to the directory `out` for the runtime `to`; check parity on the audio in `check`.

    The model card states `licence` and `credit`, the attribution of the training data.
    """
    if to not in WRITERS:
        raise UserError(
            f"`to` is {to!r}, but must be one of: {', '.join(WRITERS)}.",
            code="unknown_export_target",
            parameter="to",
        )
    output_directory, audio_paths, spec = Path(out), list_paths(check), resolve_model(model)
    _check_exportable(spec, to)
    with OutputGuard("export", [spec.path, *audio_paths], overwrite) as guard:
        guard.claim_directory(output_directory)
        with (
            track_progress(f"Exporting to {to}", 2) as advance,
            guard.write(output_directory) as temporary_path,
        ):
            clips, audio_description = _load_check_clips(spec, audio_paths)
            probe = _create_probe(spec, lang, clips)
            # sherpa-onnx has no LM for CTC models of this type.
            with_lm = with_lm and to != "sherpa-onnx"
            lm = load_bundled_lm(spec, probe.reference.language_code)[0] if with_lm else None
            advance(1)
            disable_progress_bar()
            temporary_path.mkdir()
            difference = WRITERS[to](probe, lm, temporary_path)
            if not difference <= parity.MAX_DIFFERENCE:
                message = (
                    f"the {to} export's output differs by {difference:.0%} on {audio_description}, "
                    "so nothing was written. Set `check` to audio in its language, or change `to`."
                )
                raise spec.make_error("export_parity_failed", message, "check")
            advance(1)
            result = ExportResult(to, audio_description, probe.duration_seconds, round(difference, 4))
            card = render_model_card(spec, probe.reference, result, lm is not None, licence, credit)
            _write_metadata(temporary_path, result, card)
    return result


def _check_exportable(spec: ModelSpec, target: Target) -> None:
    if target == "sherpa-onnx":
        reject_components({"Whisper's decoder": spec.model_type != "ctc"}, "Set `to` to onnx.")
    if not isinstance(spec, CheckpointSpec):
        return
    if target == "transformers":
        raise spec.make_error(
            "already_transformers", "this is already a transformers model. Change `to`.", "to"
        )
    if not spec.is_convertible:
        message = (
            "this checkpoint's architecture has no ONNX graph, so it cannot be exported. Change `model`."
        )
        raise spec.make_error("missing_graph", message)


def _load_check_clips(spec: ModelSpec, audio_paths: list[Path]) -> tuple[list[Samples], str]:
    if audio_paths:
        return [load_audio(path, 0, MAX_CHUNK_SECONDS) for path in audio_paths], "the recordings given"
    if spec.directory and (clips := load_parity_clips(spec.directory)):
        return clips, "the model's dev clips"
    return [load_audio(PROBE_AUDIO_PATH)], "synthetic English speech"


def _create_probe(spec: ModelSpec, lang: str | None, clips: list[Samples]) -> ParityProbe:
    reference = spec.load_reference(lang)
    if reference.prefix is None:
        message = "an export is for one language. Set `lang` to a language that the model supports."
        raise spec.make_error("language_required", message, "lang")
    # A decoder is teacher-forced with its own transcripts.
    transcripts = (
        create_recognizer(spec, reference).transcribe_all(clips, normalized=True)
        if reference.tokenizer
        else ()
    )
    return ParityProbe(reference, clips, [transcript.text for transcript in transcripts])


def _write_metadata(directory: Path, result: ExportResult, card: str) -> None:
    write_text(directory / "README.md", card)
    filenames = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))
    record = {"version": FORMAT_VERSION, **asdict(result), "files": [*filenames, RECORD_FILENAME]}
    write_json(directory / RECORD_FILENAME, record)
    # safetensors creates files that only their owner can read.
    for path in filter(Path.is_file, directory.rglob("*")):
        path.chmod(directory.stat().st_mode & 0o666)
