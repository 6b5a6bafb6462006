from contextlib import suppress

import pytest
from xopen import xopen

from fewhours.errors import UserError
from fewhours.fileio.reading import read_text
from fewhours.fileio.versions import check_format_version

TEXT = "".join(f"line {index * index}\n" for index in range(100))


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2", "xz"])
def test_read_text_rejects_corrupt_compressed_file(tmp_path, suffix):
    path = tmp_path / f"text.{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(TEXT.encode())
    content = path.read_bytes()
    assert read_text(path) == TEXT
    for corrupt in (content[: len(content) // 2], content[:12] + b"\xff" * len(content)):
        path.write_bytes(corrupt)
        with pytest.raises(UserError) as error:
            read_text(path)
        assert (error.value.code, error.value.path) == ("unreadable_file", path)
    for offset in range(0, len(content), 7):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 255]) + content[offset + 1 :])
        with suppress(UserError):  # Not every corruption is detected, but none may raise another type.
            read_text(path)


def test_read_text_decodes_named_encoding(tmp_path):
    path = tmp_path / "text.srt"
    path.write_bytes("1\nسلام\r\n".encode("cp1256"))
    assert read_text(path, "windows-1256") == "1\nسلام\n"
    with pytest.raises(UserError) as error:
        read_text(path)
    assert (error.value.code, error.value.line, error.value.parameter) == ("invalid_encoding", 2, "encoding")


@pytest.mark.parametrize(
    ("version", "expected_code"),
    [(3, "newer_format_version"), *((value, "invalid_format_version") for value in (0, "1", None, True))],
)
def test_check_format_version_rejects_unsupported_version(version, expected_code):
    with pytest.raises(UserError) as error:
        check_format_version(version, 2, "model.lm")
    assert (error.value.code, error.value.path) == (expected_code, "model.lm")
