import pytest
from corpus.builders import write_file, write_recordings


@pytest.fixture
def small_corpus(tmp_path):
    """A directory with 20 clips by 10 speakers, listed in `clips.tsv`."""
    words = [onset + rime for onset in "bchmr" for rime in ("at", "ot", "ut", "ane")]
    write_recordings(tmp_path / "corpus", *(f"{word}.wav" for word in words), duration_seconds=0.5)
    rows = [f"{word}.wav\ts{index // 2}\tThe {word}.\n" for index, word in enumerate(words)]
    return write_file(tmp_path / "corpus/clips.tsv", "audio\tspeaker\ttext\n" + "".join(rows)).parent


@pytest.fixture
def append_rows(small_corpus):
    """A function that appends rows to the table of `small_corpus`."""

    def append_rows(*rows):
        with (small_corpus / "clips.tsv").open("a", encoding="utf-8") as file:
            file.writelines(f"{row}\n" for row in rows)

    return append_rows
