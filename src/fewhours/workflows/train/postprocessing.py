"""The stage that learns each language's sentence boundaries, case and punctuation."""

from fewhours.model_store.directory import ModelDirectory
from fewhours.postprocessing.postprocessor import format_postprocessor_filename
from fewhours.postprocessing.training import train_postprocessor
from fewhours.workflows.train.data import TrainingData


def write_postprocessors(directory: ModelDirectory, data: TrainingData) -> None:
    """Learn from the training transcripts and the extra texts, without dev and test sentences."""
    for language_code, language in data.items():
        split = language.split
        train_postprocessor(
            language.normalizer,
            [clip.utterance.text for clip in split.train],
            split.train,
            [text.sentences for text in language.lm_texts.values()],
            exclude=[clip.utterance.text for clip in (*split.dev, *split.test)],
        ).save(directory.path / format_postprocessor_filename(language_code))
