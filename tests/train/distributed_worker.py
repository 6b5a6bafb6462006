"""Trains with each objective. `test_distributed.py` runs it in one process and under torchrun."""

import sys
from pathlib import Path

import fewhours

COMMON_SETTINGS = {
    "training": {"epochs": 2, "batch_clips": 3, "accumulate": 2, "precision": "fp32"},
    # Each process samples dropout for its own shard, so steps are identical only without it.
    "head": {"width": 16, "channel_dropout": 0.0, "block_dropout": 0.0},
    "encoder": {"frozen": 1, "int8": False},
    "decoding": {"lm": "none", "beam": 1},
}
SETTINGS_BY_OBJECTIVE = {
    "ctc": {},
    "best-rq": {"pretraining.epochs": 1},
    "contrastive": {"pretraining.epochs": 1},
    "whisper": {"whisper": {"gates": True, "feedback": True, "auxiliary_loss": 0.3}},
    "lora": {"encoder.frozen": 2, "adapting": {"epochs": 1, "rank": 2}},
}


def train_all_objectives(input_directory, output_directory, shard=False):
    for name, settings in SETTINGS_BY_OBJECTIVE.items():
        options = {
            "out": output_directory / name,
            "model": input_directory / name,
            "recipe": "whisper" if name == "whisper" else "laptop",
            "untranscribed": [input_directory / "corpus"] if "pretraining.epochs" in settings else [],
            "settings": COMMON_SETTINGS | settings | {"training.shard": shard},
        }
        fewhours.train(input_directory / "corpus", "xx", **options)
    # Every process must receive the main process's rejection; otherwise the others would deadlock.
    try:
        fewhours.train(input_directory / "corpus", "xx", **options)
    except fewhours.UserError as error:
        assert error.code == "output_exists"
    else:
        raise AssertionError("an existing model was replaced")


if __name__ == "__main__":
    train_all_objectives(Path(sys.argv[1]), Path(sys.argv[2]), shard=sys.argv[3] == "fsdp")
