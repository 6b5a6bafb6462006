import pickle
from contextlib import contextmanager
from pathlib import Path

import pytest

from fewhours.errors import UserError
from fewhours.fileio.output_manifest import MANIFEST_NAME, find_record, is_unmodified_output
from fewhours.fileio.overwrite import OutputGuard


@contextmanager
def expect_error(code, path):
    with pytest.raises(UserError) as error:
        yield
    assert (error.value.code, error.value.path) == (code, path)


def write_file(path, text, inputs=(), overwrite=False):
    with OutputGuard("test", inputs, overwrite) as guard:
        guard.claim_file(path, suffixes=[".txt"])
        with guard.write(path) as temporary_path:
            temporary_path.write_text(text)


def write_directory(path, text, inputs=(), overwrite=False, output_type="test"):
    with OutputGuard(output_type, inputs, overwrite) as guard:
        guard.claim_directory(path)
        with guard.write(path) as temporary_path:
            (temporary_path / "nested").mkdir(parents=True)
            (temporary_path / "nested" / "result.txt").write_text(text)


def test_named_file_is_replaced_only_with_overwrite(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with expect_error("output_exists", path):
        write_file(path, "new")
    write_file(path, "new", overwrite=True)
    assert [file.read_text("utf-8") for file in tmp_path.iterdir()] == ["new"]


def test_overwrite_is_not_suggested_for_an_edited_output(tmp_path):
    path = tmp_path / "story.eaf"
    with OutputGuard("transcript", [], overwrite=False) as guard:
        guard.claim_file(path)
        with guard.write(path, {"drafts": []}) as temporary_path:
            temporary_path.write_text("draft")
    path.write_text("corrected")
    with OutputGuard("transcript", [], overwrite=False) as guard, pytest.raises(UserError) as error:
        guard.claim_file(path)
    assert error.value.code == "output_exists"
    assert "`overwrite`" not in str(error.value)


@pytest.mark.parametrize("link", ["hard", "symbolic"])
def test_link_to_input_is_never_replaced(tmp_path, create_symlink, link):
    source, path = tmp_path / "source.txt", tmp_path / "link.txt"
    source.write_text("input")
    (Path.hardlink_to if link == "hard" else create_symlink)(path, source)
    with expect_error("output_is_input", path):
        write_file(path, "new", [source], overwrite=True)


def test_file_in_input_directory_is_replaced_only_if_unmodified_output(tmp_path):
    path = tmp_path / "result.txt"
    write_file(path, "first", [tmp_path])
    write_file(path, "second", [tmp_path], overwrite=True)
    path.write_text("edited")
    with expect_error("output_is_input", path):
        write_file(path, "third", [tmp_path], overwrite=True)


def test_unmodified_directory_is_replaced_with_overwrite(tmp_path):
    write_directory(directory := tmp_path / "output", "first")
    (directory / ".DS_Store").touch()
    with expect_error("output_exists", directory):
        write_directory(directory, "second")
    write_directory(directory, "second", overwrite=True)
    assert (directory / "nested" / "result.txt").read_text("utf-8") == "second"


@pytest.mark.parametrize("name", ["nested/result.txt", "notes.txt", ".hidden"])
def test_directory_with_edited_or_added_file_is_never_replaced(tmp_path, name):
    write_directory(directory := tmp_path / "output", "first")
    (directory / name).write_text("edited")
    with expect_error("output_has_user_file", directory / name):
        write_directory(directory, "second", overwrite=True)


def test_directory_of_another_output_type_or_with_an_input_is_never_replaced(tmp_path):
    write_directory(directory := tmp_path / "output", "first")
    file = directory / "nested" / "result.txt"
    with expect_error("output_has_user_file", file):
        write_directory(directory, "second", overwrite=True, output_type="other")
    with expect_error("output_is_input", directory):
        write_directory(directory, "second", [file], overwrite=True)


def test_file_saved_during_job_is_not_replaced(tmp_path):
    path = tmp_path / "draft.txt"
    with OutputGuard("test", [], overwrite=True) as guard:
        guard.claim_shared_directory(tmp_path)
        assert guard.can_write(path)
        with expect_error("output_has_user_file", path), guard.write(path) as temporary_path:
            temporary_path.write_text("machine")
            path.write_text("user")
    assert path.read_text("utf-8") == "user"


def test_second_claim_of_same_output_is_rejected(tmp_path):
    path = tmp_path / "result.txt"
    with OutputGuard("test", [], overwrite=False) as guard:
        guard.claim_file(path)
        with expect_error("output_locked", path):
            write_file(path, "second")
        with expect_error("duplicate_output", path):
            guard.claim_file(path, "report")


def test_unsupported_suffix_is_rejected(tmp_path):
    path = tmp_path / "result.xlsx"
    with expect_error("unsupported_output_suffix", path):
        write_file(path, "text")
    with expect_error("output_not_directory", path):
        write_directory(path, "text")


def test_manifest_keeps_metadata_after_corrupt_line(tmp_path):
    (tmp_path / MANIFEST_NAME).write_text('[]\n{"version": 1, "name": "dra')
    with OutputGuard("test", [], overwrite=False) as guard:
        guard.claim_shared_directory(tmp_path)
        with guard.write(path := tmp_path / "draft.txt", {"source": "abc"}) as temporary_path:
            temporary_path.write_text("machine")
    assert is_unmodified_output(path)
    path.write_text("edited")
    assert not is_unmodified_output(path)
    assert find_record(path).metadata == {"source": "abc"}


def test_user_error_round_trips_through_pickle():
    error = pickle.loads(
        pickle.dumps(UserError("cause", code="example", path="a.csv", line=3, parameter="x"))
    )
    assert (str(error), error.code, error.parameter) == ("a.csv:3: cause", "example", "x")
