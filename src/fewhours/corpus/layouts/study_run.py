"""The `texts.json` of a study run, read as a table of references and hypotheses."""

from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.reading import read_json
from fewhours.fileio.table_model import Row, Table, build_table, format_cell
from fewhours.fileio.versions import check_format_version
from fewhours.messages import format_list

HYPOTHESES_FILE, FORMAT_VERSION = "texts.json", 2
DEFAULT_DECODING = "with the language model"


def read_study_run(path: Path, context: ScanContext) -> Table | None:
    """Return None if `path` has another format. `text_column` selects the decoding of the hypotheses."""
    if path.name != HYPOTHESES_FILE or not context.accepts_text_only:
        return None
    try:
        content = read_json(path)
    except UserError:  # It can be JSON Lines.
        return None
    if not (isinstance(content, dict) and "version" in content and isinstance(content.get("texts"), dict)):
        return None
    check_format_version(content["version"], FORMAT_VERSION, path)
    rows: list[list[object]] = []
    try:
        for language_code, decodings in content["texts"].items():
            texts = decodings[_select_decoding(path, list(decodings), context)]
            # Release 0.1.0 stored only the hypotheses, which pair with references by position.
            clips = content["clips"][language_code] if "clips" in content else [[]] * len(texts)
            rows += [[text, language_code, *clip] for text, clip in zip(texts, clips, strict=True)]
    except AttributeError, LookupError, TypeError, ValueError:
        raise UserError(
            "this run is corrupt. Run the study again.", code="corrupt_study_run", path=path
        ) from None
    header = ["hypothesis", "lang", *(["id", "reference", "speaker"] if "clips" in content else [])]
    return build_table(path, header, (Row(1, list(map(format_cell, row))) for row in rows))


def _select_decoding(path: Path, names: list[str], context: ScanContext) -> str:
    requested = context.choices.text_column
    name = requested if requested in names else DEFAULT_DECODING if DEFAULT_DECODING in names else names[0]
    if context.is_hypothesis and name != requested and len(names) > 1:
        logger.info(
            "%s: reading %r. For another decoding, set `text_column` to one of: %s.",
            path,
            name,
            format_list(names),
        )
    return str(name)
