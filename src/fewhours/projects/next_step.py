"""The one action that the project page recommends."""

from typing import NamedTuple

from fewhours.projects.catalog import Catalog, ProjectRecording
from fewhours.projects.model_history import TrainedModel
from fewhours.projects.project import Project
from fewhours.projects.selection import count_selected_segments

# With less verified audio, the fixed dev and test sets would be too small to compare models.
MIN_TRAINING_MINUTES = 10
RETRAINING_GROWTH_FACTOR = 1.3


class NextStep(NamedTuple):
    action: str
    message: str
    recording_id: str | None = None


def sum_verified_minutes(catalog: Catalog) -> float:
    return sum(item.summary.verified_seconds for item in catalog.recordings.values()) / 60


def select_next_step(project: Project, catalog: Catalog, is_job_running: bool) -> NextStep:
    recordings = [item for item in catalog.recordings.values() if not item.error]
    minutes, models = sum_verified_minutes(catalog), project.read_model_history().models
    has_model = project.find_draft_model() is not None
    target_minutes = (
        models[-1].verified_minutes * RETRAINING_GROWTH_FACTOR if models else MIN_TRAINING_MINUTES
    )
    error_codes = {item.error["code"] for item in catalog.recordings.values() if item.error}
    if not minutes and error_codes & {"ambiguous_tier", "unknown_tier"}:
        return NextStep("set_tiers", "Name the tiers of your ELAN files that contain the transcription.")
    training_message = _describe_changed_input(project, models[-1]) if models and minutes else None
    if not is_job_running and (training_message or minutes >= target_minutes):
        if not project.settings.language:
            return NextStep("set_language", "Enter the language's code, so that training can start.")
        return NextStep("train", training_message or f"Train a model on the {minutes:.0f} verified minutes.")
    progress_text = f"Verified: {minutes:.1f} of the {target_minutes:.1f} minutes for the next training."
    if remaining := count_selected_segments(project, catalog):
        recording_id = next(iter(remaining))
        message = f"Transcribe the selected segments of {_format_name(catalog.recordings[recording_id])}."
        return NextStep("transcribe_selection", f"{message} {progress_text}", recording_id)
    # The recording that is nearest to completion comes first.
    recordings.sort(key=lambda item: -item.summary.compute_verified_fraction(item.duration_seconds))
    if item := next((item for item in recordings if item.summary.draft_count), None):
        return NextStep("correct", f"Correct the draft of {_format_name(item)}. {progress_text}", item.id)
    unsegmented = next((item for item in recordings if project.needs_speech_detection(item)), None)
    untranscribed = next((item for item in recordings if item.summary.empty_count), None)
    # Empty segments can remain after drafting, where the model recognized nothing.
    if has_model and not is_job_running:
        undrafted = (item for item in recordings if item.summary.empty_count == item.summary.segment_count)
        if item := next(undrafted, unsegmented):
            return NextStep("draft", f"Let the model draft {_format_name(item)}.", item.id)
    if untranscribed:
        return NextStep(
            "transcribe",
            f"Type the empty segments of {_format_name(untranscribed)}. {progress_text}",
            untranscribed.id,
        )
    if is_job_running:
        return NextStep("wait", "Wait for the running job.")
    if unsegmented:
        return NextStep("segment", f"Find the speech in {_format_name(unsegmented)}.", unsegmented.id)
    return NextStep(
        "add_recordings", f"Add recordings. {progress_text}" if recordings else "Add your recordings."
    )


def _describe_changed_input(project: Project, last_model: TrainedModel) -> str | None:
    if last_model.letters != project.settings.letters:
        return (
            "Train a new model, because the letters have changed. Until then, drafts use the previous ones."
        )
    if last_model.text_digests != project.texts.list_digests():
        return "Train again, because the written text has changed."
    return None


def _format_name(recording: ProjectRecording) -> str:
    """Isolate the name, so that a right-to-left one does not reorder the message."""
    return f"\N{FIRST STRONG ISOLATE}{recording.name}\N{POP DIRECTIONAL ISOLATE}"
