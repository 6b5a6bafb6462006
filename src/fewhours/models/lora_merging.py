"""Merging a saved PEFT adapter into its base checkpoint."""

import shutil
from pathlib import Path

import transformers
from peft import PeftModel
from peft.utils import load_peft_weights

from fewhours.errors import UserError
from fewhours.models.checkpoints import load_transformers_config, translate_load_errors

_TOKENIZER_FILENAMES = (
    "added_tokens.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
_FEATURE_EXTRACTOR_FILENAMES = ("preprocessor_config.json", "processor_config.json")


def merge_lora_adapter(base: Path, adapter: Path, class_name: str, output_directory: Path) -> None:
    """Write the merged checkpoint. A tokenizer or feature extractor in `adapter` replaces the base's."""
    config = load_transformers_config(base)
    with translate_load_errors(adapter):
        adapter_weights = load_peft_weights(str(adapter), device="cpu")
        # An adapter for a new alphabet stores its complete output layer.
        replaced_keys = {name.removeprefix("base_model.model.") for name in adapter_weights}
        if "lm_head.weight" in replaced_keys:
            config.vocab_size = len(adapter_weights["base_model.model.lm_head.weight"])
        model, report = getattr(transformers, class_name, transformers.AutoModel).from_pretrained(
            base, config=config, dtype="float32", ignore_mismatched_sizes=True, output_loading_info=True
        )
        merged = PeftModel.from_pretrained(model, str(adapter), torch_device="cpu").merge_and_unload()
    missing_keys = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])} - replaced_keys
    if missing_keys := {key for key in missing_keys if not key.endswith("masked_spec_embed")}:
        raise UserError(
            f"neither the adapter nor its base has the weight {min(missing_keys)!r}. "
            "Save the adapter with that module in modules_to_save.",
            code="missing_weights",
            path=adapter,
        )
    merged.save_pretrained(output_directory)
    for filenames in (_TOKENIZER_FILENAMES, _FEATURE_EXTRACTOR_FILENAMES, ("generation_config.json",)):
        source = adapter if any((adapter / name).is_file() for name in filenames) else base
        for name in filenames:
            if (source / name).is_file():
                shutil.copyfile(source / name, output_directory / name)
