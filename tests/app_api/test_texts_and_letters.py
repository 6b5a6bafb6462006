"""The routes for written text and for the marks that are letters."""

import pytest

from fewhours.corpus import read_corpus
from fewhours.errors import UserError
from fewhours.projects.findings import ProjectFindings, compute_check_signature, get_findings_path


def upload_text(client, name, content):
    return client.put(f"/api/uploads/texts/{name}", content=content)


def list_word_counts(client):
    return {text["name"]: text["word_count"] for text in client.get("/api/project").json()["texts"]}


def test_texts_are_counted_and_never_read_as_transcripts(client, project):
    contents = {
        "talk.txt": "ñuka wasi\r\nkan\r\n".encode("utf-16"),
        "talk.srt": b"1\n00:00:00,000 --> 00:00:01,000\namma kai\n",
        "clips.csv": b"audio,text\ntalk.wav,amma\n",
    }
    assert {upload_text(client, *item).status_code for item in contents.items()} == {200}
    assert list_word_counts(client) == {"talk.txt": 3, "talk.srt": 2, "clips.csv": 1}
    [recording] = client.get("/api/project").json()["recordings"]
    assert recording["segment_count"] == 0
    with pytest.raises(UserError):
        read_corpus(project.directory)
    (project.directory / "talk.txt").write_text("umi aki")
    assert [item.text for item in read_corpus(project.directory)] == ["umi aki"]


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("BOOK.txt", b"kai", "file_exists"),
        ("..%5Ca.txt", b"kai", "invalid_file_name"),
        ("a.docx", b"PK", "unsupported_format"),
        ("a.wav", b"RIFF", "unsupported_format"),
        ("a.txt", "ñuka".encode("latin-1"), "invalid_encoding"),
        ("a.txt", b"{\\rtf1\\ansi kai}", "not_prose"),
        ("a.txt", b" \n", "empty_text"),
    ],
)
def test_invalid_text_is_rejected_and_changes_nothing(client, project, name, content, code):
    upload_text(client, "book.txt", b"amma kai")
    error = upload_text(client, name, content).json()["error"]
    assert error["code"] == code and ".fewhours" not in error["message"]
    assert [path.read_bytes() for path in project.texts.directory.iterdir()] == [b"amma kai"]


def test_text_that_becomes_unreadable_is_listed_with_its_error_and_removed(client, project):
    upload_text(client, "book.txt", b"amma kai")
    assert list_word_counts(client) == {"book.txt": 2}
    (project.texts.directory / "book.txt").write_bytes(b"\xf1")
    assert "UTF-8" in client.get("/api/project").json()["texts"][0]["error"]
    assert [client.delete("/api/texts/book.txt").status_code for _ in range(2)] == [200, 404]
    assert list_word_counts(client) == {}


@pytest.mark.parametrize(("letters", "expected"), [(": ’ 7 :", "'7:"), ("", ""), (None, None)])
def test_letters_are_stored_in_canonical_form(client, letters, expected):
    assert client.patch("/api/project", json={"letters": letters}).json()["letters"] == expected


@pytest.mark.parametrize(("letters", "code"), [("ñ '", "not_a_mark"), ("[", "bracket_as_letter")])
def test_invalid_letters_are_rejected(client, project, letters, code):
    error = client.patch("/api/project", json={"letters": letters}).json()["error"]
    assert (error["code"], project.settings.letters) == (code, None)


def test_changed_letters_or_text_invalidate_the_check(client, project):
    for send_change in (
        lambda: client.patch("/api/project", json={"letters": "'"}),
        lambda: upload_text(client, "book.txt", b"amma kai"),
    ):
        signature = compute_check_signature(project, project.scan())
        ProjectFindings(signature=signature).write(get_findings_path(project))
        assert client.get("/api/findings").json()["is_current"]
        send_change()
        assert not client.get("/api/findings").json()["is_current"]
