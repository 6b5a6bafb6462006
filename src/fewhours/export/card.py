"""The model card. It is intended for publication, so it contains no path, speaker name or sentence."""

import json
from pathlib import PureWindowsPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, UndefinedError

from fewhours.execution.progress import logger
from fewhours.export.result import ExportResult
from fewhours.fileio.reading import read_json
from fewhours.model_store import ModelSpec
from fewhours.model_store.architectures import LoadedModel
from fewhours.model_store.directory import TRAINING_RECORD_FILENAME, ModelDirectory
from fewhours.model_store.lineage import find_inherited_licenses


def render_model_card(
    spec: ModelSpec,
    model: LoadedModel,
    result: ExportResult,
    has_lm: bool,
    license_id: str | None,
    credit: str | None,
) -> str:
    lineage = spec.lineage
    inherited_licenses = [
        name for name in find_inherited_licenses(lineage) if name != (license_id or "").lower()
    ]
    if license_id and inherited_licenses:
        logger.warning(
            "The model derives from weights under %s, whose terms also apply. The card lists them beside %s.",
            ", ".join(inherited_licenses),
            license_id,
        )
    # A trained model is the card's subject, whereas an exported checkpoint is the export's parent.
    ancestors = lineage[1:] if spec.directory and not lineage[0].licenses else lineage
    metadata: dict[str, Any] = {
        "language": model.language_code,
        "pipeline_tag": "automatic-speech-recognition",
    }
    if licenses := [*inherited_licenses, *filter(None, [license_id])]:
        metadata["license"] = licenses[0] if len(licenses) == 1 else licenses
    if hub_names := [ancestor.name for ancestor in ancestors if ancestor.is_on_hub]:
        metadata["base_model"] = hub_names[0]
    record_path = spec.path / TRAINING_RECORD_FILENAME
    environment = Environment(
        loader=PackageLoader("fewhours", "export"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"cell": _escape_table_cell, "basename": lambda path: PureWindowsPath(path).name}
    template = environment.get_template("card.md.jinja")
    try:
        return template.render(
            # JSON is valid YAML, and its quotes keep Norwegian's code `no` from being parsed as false.
            metadata={key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()},
            name=spec.name.rpartition("/")[2],
            model=model,
            result=result,
            has_lm=has_lm,
            record=read_json(record_path) if spec.directory and record_path.exists() else None,
            parent=lineage[1] if len(lineage) > 1 else None,
            ancestors=ancestors,
            license_id=license_id,
            inherited_licenses=inherited_licenses,
            credit=credit,
        )
    except UndefinedError as error:
        raise ModelDirectory(spec.path).make_corruption_error(TRAINING_RECORD_FILENAME, error) from None


def _escape_table_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")
