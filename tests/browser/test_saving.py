"""Corrections survive reloads, closed tabs, killed servers, full disks and concurrent saves."""

import errno
import subprocess
import sys
import time
from contextlib import contextmanager

import pympi
import pytest
from playwright.sync_api import expect
from tone_project import DRAFT_TEXTS, AppDriver, click_button, write_drafted_recording

from fewhours.projects import transcript_store

EDITS_PATTERN = "**/edits"


@contextmanager
def launch_app(project, port):
    """Yield the launch URL of a server process, and then kill the process."""
    command = [sys.executable, "-m", "fewhours", "app", project.directory, f"--port={port}", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.mark.parametrize("action", ["reload", "close"])
def test_unsent_edit_persists_after_page_unload(app, action):
    app.page.route(EDITS_PATTERN, lambda route: route.abort())
    app.get_field(0).fill("unsent")
    app.wait_for_state("failed")
    getattr(app.page, action)()
    if action == "close":
        app.page = app.open_tab()
    expect(app.get_field(0)).to_have_value("unsent")
    app.page.unroute(EDITS_PATTERN)
    assert app.read_saved_texts() == ["unsent", *DRAFT_TEXTS[1:]]


def test_edit_is_sent_when_the_page_closes_within_the_send_delay(app):
    app.page.clock.pause_at(time.time() + 3600)
    app.get_field(0).fill("last words")
    app.page.goto("about:blank")
    deadline = time.monotonic() + 30
    while ">last words<" not in app.store.path.read_text("utf-8"):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_lost_response_causes_no_conflict_with_later_typing(app):
    app.page.route(EDITS_PATTERN, lambda route: (route.fetch(), route.abort()))
    app.get_field(0).fill("first")
    app.wait_for_state("failed")
    app.page.keyboard.type(" second")
    app.page.unroute(EDITS_PATTERN)
    assert app.read_saved_texts()[0] == "first second"


def test_edit_made_after_the_server_was_killed_is_saved_at_the_next_launch(project, context):
    store = write_drafted_recording(project)
    with launch_app(project, 0) as launch_url:
        app = AppDriver(context, launch_url, store)
    app.get_field(1).fill("offline")
    expect(app.page.get_by_role("alert")).to_contain_text("kept in this browser")
    with launch_app(project, app.url.rpartition(":")[2]) as launch_url:
        context.request.get(launch_url)
        assert app.read_saved_texts()[1] == "offline"
        expect(app.page.get_by_role("alert")).to_be_empty()


def test_edit_is_kept_while_the_disk_is_full(app, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    original_content = app.store.path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(transcript_store, "write_atomically", raise_disk_full)
        app.get_field(0).fill("kept")
        expect(app.page.get_by_role("alert")).to_contain_text("disk")
        assert app.store.path.read_bytes() == original_content
    assert app.read_saved_texts()[0] == "kept"


@pytest.mark.parametrize(("choice", "expected"), [("Keep mine", "first tab"), ("Keep theirs", "second tab")])
def test_two_tabs_merge_and_ask_about_a_conflict(app, choice, expected):
    other_fields = app.open_tab().locator("textarea")
    app.page.route(EDITS_PATTERN, lambda route: route.abort())
    app.get_field(0).fill("first tab")
    app.get_field(1).fill("only first")
    other_fields.nth(0).fill("second tab")
    other_fields.nth(2).fill("only second")
    expect(other_fields.page.locator("#save-state")).to_have_text("Saved")
    app.page.unroute(EDITS_PATTERN)
    expect(app.page.locator("dialog p[dir]")).to_have_text(["first tab", "second tab"])
    app.page.keyboard.type(" \n")
    click_button(app.page, choice)
    assert app.read_saved_texts() == [expected, "only first", "only second"]
    for index, text in enumerate(app.read_saved_texts()):
        expect(app.get_field(index)).to_have_value(text)
        expect(other_fields.nth(index)).to_have_value(text)


def test_stale_save_from_elan_keeps_both_sides_and_its_other_tier(app):
    stale_content = app.store.path.read_text("utf-8")
    app.get_field(0).fill("ours only")
    app.get_field(1).fill("ours")
    app.wait_for_state("saved")
    tier_type = stale_content.partition('LINGUISTIC_TYPE_REF="')[2].partition('"')[0]
    extra_tier = f'</TIER><TIER TIER_ID="notes" LINGUISTIC_TYPE_REF="{tier_type}"/>'
    elan_content = stale_content.replace(f">{DRAFT_TEXTS[1]}<", ">elan<").replace("</TIER>", extra_tier, 1)
    app.store.path.write_text(elan_content.replace(f">{DRAFT_TEXTS[2]}<", ">elan only<"), "utf-8")
    expect(app.page.locator("dialog p[dir]")).to_have_text(["ours", "elan"])
    click_button(app.page, "Keep mine")
    expect(app.get_field(1)).to_have_value("ours")
    assert app.read_saved_texts() == ["ours only", "ours", "elan only"]
    assert "notes" in pympi.Eaf(str(app.store.path)).get_tier_names()


def test_export_has_the_latest_edit_and_a_version_can_be_restored(app):
    page = app.page
    app.get_field(0).fill("latest")
    click_button(page, "Export")
    with page.expect_download() as download:
        click_button(page, "Plain text")
    assert download.value.suggested_filename == "talk.txt"
    assert download.value.path().read_text("utf-8").startswith("latest")
    click_button(page, "Versions")
    page.get_by_role("button", name="before edits").first.click()
    expect(app.get_field(0)).to_have_value(DRAFT_TEXTS[0])
    assert app.read_saved_texts() == DRAFT_TEXTS
