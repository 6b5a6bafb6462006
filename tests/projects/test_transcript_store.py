"""No correction is lost: concurrent tabs, saves by ELAN, crashes and machine drafts."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from tiny import raises_user_error, synthesize_tones

from fewhours.audio import encode_audio
from fewhours.formats import read_segments, render
from fewhours.projects import history, transcript_store
from fewhours.projects.changes import Change, EditConflictError, merge_changes
from fewhours.projects.project import Project
from fewhours.transcript import Segment, Transcript

ORIGINALS = {
    f"a{number}": Segment(text=text, start=float(number), end=number + 0.5, is_draft=True)
    for number, text in enumerate(["amma", "kai", "muk"], 1)
}


def open_store(directory):
    project = Project(directory)
    [recording_id] = project.scan().recordings
    return project.open_transcript(recording_id)


def make_correction(key, text, **fields):
    return Change(key, ORIGINALS[key], replace(ORIGINALS[key], text=text, is_draft=False, **fields))


def make_typing(key, text):
    return Change(key, ORIGINALS[key], replace(ORIGINALS[key], text=text))


def list_texts(store):
    return [segment.text for segment in store.read().segments.values()]


def redraft_segments(store):
    """Replace the text of every draft as a job would, and return all texts."""
    segments = store.read().segments.items()
    store.apply_drafts(
        [Change(key, item, replace(item, text="new")) for key, item in segments if item.is_draft]
    )
    return list_texts(store)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "talk.wav").write_bytes(encode_audio(synthesize_tones("amma")))
    (tmp_path / "talk.eaf").write_text(render(Transcript(tuple(ORIGINALS.values())), "eaf"))
    return open_store(tmp_path)


def test_accepted_and_corrected_segments_are_references_for_the_commands(store):
    store.apply_changes([make_correction("a1", "amma"), make_correction("a2", "kay")])
    actual = [(item.text, item.is_draft) for item in read_segments(store.path)]
    assert actual == [("amma", False), ("kay", False), ("muk", True)]


def test_stale_tabs_merge_by_segment_and_field_and_a_retry_changes_nothing(store, tmp_path):
    other_store = open_store(tmp_path)
    store.apply_changes([make_correction("a1", "x")])
    changes = [Change("a1", ORIGINALS["a1"], replace(ORIGINALS["a1"], end=1.8)), make_correction("a2", "y")]
    revision = other_store.apply_changes(changes).revision
    assert other_store.apply_changes(changes) == (revision, revision)
    assert store.read().segments["a1"] == Segment(text="x", start=1.0, end=1.8)
    assert list_texts(store) == ["x", "y", "muk"]


@pytest.mark.parametrize("change", [make_correction("a1", "y"), Change("a1", ORIGINALS["a1"], None)])
def test_conflict_applies_no_change_of_its_request(store, change):
    store.apply_changes([make_correction("a1", "x")])
    with pytest.raises(EditConflictError) as raised:
        store.apply_changes([make_correction("a2", "z"), change])
    assert (list(raised.value.conflicts), list_texts(store)) == (["a1"], ["x", "kai", "muk"])


def test_renumbered_annotation_is_a_conflict(store):
    store.path.write_text(store.path.read_text("utf-8").replace('"a1"', '"a9"').replace('"a3"', '"a1"'))
    with pytest.raises(EditConflictError):
        store.apply_changes([make_correction("a1", "x")])


def test_concurrent_stores_lose_no_insertion(store, tmp_path):
    def insert_segment(index):
        segment = Segment(text=str(index), start=10.0 + index, end=10.5 + index)
        stores[index % 2].apply_changes([Change(f"b{index}", None, segment)])

    stores = [store, open_store(tmp_path)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(insert_segment, range(12)))
    assert list_texts(store)[3:] == list(map(str, range(12)))


def test_user_text_wins_over_a_draft_in_either_order(store):
    drafts = [Change(key, item, replace(item, text="new")) for key, item in ORIGINALS.items()]
    store.apply_changes([make_correction("a1", "x")])
    store.apply_drafts([*drafts, Change("b1", None, replace(ORIGINALS["a1"], start=1.2))])
    store.apply_changes([make_correction("a2", "kai")])
    assert list_texts(store) == ["x", "kai", "new"]


def test_replacement_in_a_draft_is_not_redrafted_unless_it_is_undone(store):
    replaced = {key: replace(ORIGINALS[key], text="a  b ") for key in ("a1", "a2")}
    store.apply_changes([Change(key, ORIGINALS[key], item) for key, item in replaced.items()])
    store.apply_changes([Change("a2", replaced["a2"], ORIGINALS["a2"])])
    for key, texts in (("a1", "ab"), ("a3", ("m", "uk"))):
        segment = store.read().segments[key]
        left, right = (
            replace(segment, text=texts[0]),
            replace(segment, text=texts[1], start=segment.end, end=segment.end + 0.1),
        )
        store.apply_changes([Change(key, segment, left), Change(f"b{key}", None, right)])
    assert redraft_segments(store) == ["a", "b", "new", "new", "new"]


@pytest.mark.parametrize("verified_id", ["a1", "a2"])
def test_verified_text_that_is_merged_with_a_draft_is_not_redrafted(store, verified_id):
    store.apply_changes([make_correction(verified_id, "mine")])
    left, right, _ = store.read().segments.values()
    merged = replace(left, text=f"{left.text} {right.text}", end=right.end, is_draft=True)
    store.apply_changes([Change("a1", left, merged), Change("a2", right, None, "a1")])
    assert redraft_segments(store) == [merged.text, "new"]


def test_emptied_draft_is_not_filled_unless_it_was_empty_before(store):
    def edit_text(key, text):
        segment = store.read().segments[key]
        store.apply_changes([Change(key, segment, replace(segment, text=text, is_draft=bool(text)))])

    store.apply_changes([Change(f"b{n}", None, Segment(text="", start=n, end=n + 0.5)) for n in (5, 6)])
    for key, texts in (("a1", ["amm", ""]), ("a2", ["", "kai"]), ("b5", ["x", ""])):
        for text in texts:
            edit_text(key, text)
    segments = store.read().segments.items()
    store.apply_drafts(
        [Change(key, item, replace(item, text="new", is_draft=True)) for key, item in segments]
    )
    assert list_texts(store) == ["", "new", "new", "new", "new"]


def test_renamed_recording_keeps_its_versions_and_journal(store, tmp_path):
    store.apply_changes([make_correction("a1", "x")])
    elan_copy = store.path.read_text("utf-8")
    store.apply_changes([make_correction("a2", "y")])
    versions = store.history.list_versions()
    for suffix in (".wav", ".eaf"):
        (tmp_path / f"talk{suffix}").rename(tmp_path / f"story{suffix}")
    (tmp_path / "story.eaf").write_text(elan_copy, "utf-8")
    renamed_store = open_store(tmp_path)
    assert renamed_store.history.list_versions() == versions != []
    assert list_texts(renamed_store) == ["x", "y", "muk"]


def test_edits_are_not_replayed_into_another_recording_with_the_same_name(store, tmp_path):
    store.apply_changes([Change("b1", None, Segment(text="old", start=5.0, end=6.0))])
    (tmp_path / "talk.wav").write_bytes(encode_audio(synthesize_tones("muk")))
    store.path.write_text(render(Transcript((Segment(text="muk", start=0.0, end=1.0),)), "eaf"))
    assert list_texts(open_store(tmp_path)) == ["muk"]


def test_undone_acceptance_is_not_redrafted(store):
    store.apply_changes([correction := make_correction("a1", "mine")])
    store.apply_changes([Change("a1", correction.after, replace(correction.after, is_draft=True))])
    assert redraft_segments(store) == ["mine", "new", "new"]


def test_typed_draft_survives_a_stale_elan_save_and_the_loss_of_the_state_directory(store, tmp_path):
    elan_copy = store.path.read_text("utf-8")
    store.apply_changes([make_typing("a1", "mine"), make_typing("a2", "ours")])
    store.path.write_text(elan_copy.replace(">kai<", ">theirs<"), "utf-8")
    assert [item.after.text for item in store.list_overwritten()] == ["ours"]
    shutil.rmtree(tmp_path / ".fewhours")
    assert redraft_segments(open_store(tmp_path)) == ["mine", "theirs", "new"]


def test_machine_drafts_that_elan_overwrites_are_no_conflict(store):
    elan_copy = store.path.read_text("utf-8")
    redraft_segments(store)
    store.path.write_text(elan_copy.replace(">kai<", ">theirs<"), "utf-8")
    assert (list_texts(store), store.list_overwritten()) == (["new", "theirs", "new"], [])


@pytest.mark.parametrize("step", [1, -1])
def test_typing_in_one_tab_and_accepting_in_another_keeps_the_text_unverified(store, step):
    for change in [make_typing("a1", "half"), make_correction("a1", "amma")][::step]:
        store.apply_changes([change])
    assert store.read().segments["a1"] == replace(ORIGINALS["a1"], text="half")


def test_accepted_tag_and_neighbor_with_equal_text_stay_verified(store, tmp_path):
    store.apply_changes([make_correction("a1", "[laughs]"), make_correction("a2", "muk", end=3.0)])
    assert redraft_segments(open_store(tmp_path)) == ["[laughs]", "muk", "new"]


def test_correction_that_reverses_another_segments_is_not_an_undo(store):
    store.apply_changes([make_typing("a1", "kai")])
    store.apply_changes([make_typing("a2", "amma")])
    assert redraft_segments(store) == ["kai", "amma", "new"]


def test_tag_added_to_a_draft_in_elan_is_not_redrafted(store):
    store.path.write_text(store.path.read_text("utf-8").replace(">kai<", ">kai [laughs]<"), "utf-8")
    assert redraft_segments(store) == ["new", "kai [laughs]", "new"]


def test_corrupt_record_of_edited_drafts_protects_every_draft(store):
    store.apply_changes([make_typing("a1", "mine")])
    store.path.write_text(store.path.read_text("utf-8").replace('"hashes":{', '"hashes":'), "utf-8")
    assert redraft_segments(store) == ["mine", "kai", "muk"]


@pytest.mark.parametrize("seed", range(3))
def test_merge_never_discards_user_text_without_a_conflict(seed):
    generator = random.Random(seed)
    for _ in range(300):
        before, ours, theirs = (
            Segment(
                text=generator.choice("abc"),
                start=0.0,
                end=generator.choice([1.0, 2.0]),
                is_draft=generator.random() < 0.5,
            )
            for _ in range(3)
        )
        rebased, conflicts = merge_changes([Change("a1", before, ours)], {"a1": theirs}, {"a1"})
        result = rebased[0].after if rebased else theirs
        for side in () if conflicts else (ours, theirs):
            assert side.text in (before.text, result.text)
        assert result.is_draft or (result.text, False) in {
            (item.text, item.is_draft) for item in (ours, theirs)
        }


def test_edits_that_a_stale_elan_save_discards_are_reapplied_after_a_restart(store, tmp_path):
    elan_copy = store.path.read_text("utf-8")
    store.apply_changes(
        [make_correction("a1", "x"), Change("b1", None, Segment(text="y", start=5.0, end=6.0))]
    )
    for elan_text in ("first", "second"):
        store.path.write_text(elan_copy.replace("kai", elan_text))
        assert list_texts(open_store(tmp_path)) == ["x", elan_text, "muk", "y"]
    assert store.list_overwritten() == []


def test_elan_save_of_the_current_file_is_not_reverted(store):
    store.apply_changes([make_correction("a1", "ours")])
    store.path.write_text(store.path.read_text("utf-8").replace(">ours<", ">theirs<"))
    assert (list_texts(store), store.list_overwritten()) == (["theirs", "kai", "muk"], [])


def test_stale_elan_save_of_the_same_segment_is_reported_until_dismissed(store):
    elan_copy = store.path.read_text("utf-8").replace("amma", "theirs")
    store.apply_changes([make_correction("a1", "ours")])
    store.path.write_text(elan_copy)
    assert [(item.before.text, item.after.text) for item in store.list_overwritten()] == [("theirs", "ours")]
    store.dismiss_overwritten()
    store.path.write_text(elan_copy)
    assert (list_texts(store)[0], store.list_overwritten()) == ("theirs", [])


def test_save_by_elan_during_our_write_is_merged(store, monkeypatch):
    def save_from_elan(_):
        monkeypatch.undo()
        store.path.write_text(store.path.read_text("utf-8").replace("kai", "theirs"))

    monkeypatch.setattr(transcript_store, "remove_stale_temporaries", save_from_elan)
    store.apply_changes([make_correction("a1", "ours")])
    assert list_texts(store) == ["ours", "theirs", "muk"]


def test_read_only_file_is_not_replaced(store):
    store.path.chmod(0o444)
    with raises_user_error("file_access"):
        store.apply_changes([make_correction("a1", "x")])
    assert list_texts(store) == ["amma", "kai", "muk"]


def test_truncated_journal_line_hides_no_later_edit(store, tmp_path):
    elan_copy = store.path.read_text("utf-8")
    store.apply_changes([make_correction("a1", "x")])
    with (store.history.directory / "journal.jsonl").open("a") as stream:
        stream.write('\n{"version": 1, "id')
    store.apply_changes([make_correction("a2", "y")])
    store.path.write_text(elan_copy)
    assert list_texts(open_store(tmp_path)) == ["x", "y", "muk"]


def test_restore_is_reversible_and_the_first_version_outlives_thinning(store, monkeypatch):
    monkeypatch.setattr(history, "MAX_RECENT_VERSIONS", 2)
    for key, segment in ORIGINALS.items():
        store.apply_changes([Change(key, segment, None)])
    store.restore_version(store.history.list_versions()[-1].id)
    assert store.read().segments == ORIGINALS
    versions = store.history.list_versions()
    assert [version.reason for version in versions] == ["restore", "edit", "edit"]
    store.restore_version(versions[0].id)
    assert list_texts(store) == []
