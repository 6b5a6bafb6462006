"""The project page's findings, links and forms."""

from dataclasses import asdict

from playwright.sync_api import expect
from tone_project import DRAFT_TEXTS, click_button, synthesize_recording

from fewhours.jobs.manager import JobStatus


def test_finding_opens_its_segment(app):
    page, text = app.page, " ".join(DRAFT_TEXTS * 20)
    app.get_field(2).fill(text)
    page.keyboard.press("Enter")
    app.wait_for_state("saved")
    page.get_by_role("link", name="all recordings").click()
    page.get_by_role("region", name="Findings").get_by_role("link", name="talk.wav, 0:06").first.click()
    expect(page.locator("textarea:focus")).to_have_value(text)


def test_written_text_is_added_and_removed_and_letters_change_the_alphabet(app, project):
    page = app.page
    app.get_field(0).fill("amma kai muk!")
    page.keyboard.press("Enter")
    app.wait_for_state("saved")
    page.get_by_role("link", name="all recordings").click()
    expect(page.get_by_role("list", name="Dropped characters")).to_have_text("! 1")
    section, contents = (
        page.get_by_role("region", name="Written text"),
        {"a.txt": b"kai muk", "b.docx": b"PK"},
    )
    with page.expect_file_chooser() as chooser:
        click_button(page, "Add written text")
    chooser.value.set_files(
        [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in contents.items()]
    )
    expect(page.locator("#alert")).to_contain_text("b.docx")
    expect(section.get_by_role("listitem")).to_contain_text("2 words")
    transfer = page.evaluate_handle(
        "() => { const data = new DataTransfer(); data.items.add(new File(['muk'], 'c.txt')); return data; }"
    )
    section.get_by_role("heading").dispatch_event("drop", {"dataTransfer": transfer})
    expect(section.get_by_role("listitem")).to_have_count(2)
    for name, button in (("a.txt", "Cancel"), ("c.txt", "Remove")):
        click_button(page, f"Remove: {name}")
        page.get_by_role("dialog").get_by_role("button", name=button).click()
    expect(section.get_by_role("listitem")).to_have_count(1)
    assert [path.name for path in project.texts.list_paths()] == ["a.txt"]

    click_button(page, "Settings")
    letters_field = page.get_by_role("textbox", name="Marks that are letters")
    letters_field.fill("!")
    click_button(page, "Save")
    expect(page.get_by_role("list", name="Marks that are letters")).to_have_text("!")
    expect(page.get_by_role("list", name="Dropped characters")).to_have_count(0)
    click_button(page, "Settings")
    letters_field.fill("none")
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        click_button(page, "Save")
    assert project.settings.letters == ""


def test_unknown_tier_leads_to_the_settings_and_the_tier_in_use_is_listed(app, project):
    page, path = app.page, project.directory / "talk.eaf"
    page.get_by_role("link", name="all recordings").click()
    path.write_text(path.read_text("utf-8").replace('TIER_ID="transcription"', 'TIER_ID="tx@Ana"'), "utf-8")
    project.update_settings({"tiers": ["absent"]})
    section = page.get_by_role("region", name="Recordings")
    expect(section).to_contain_text("“Transcription tiers” in Settings")
    click_button(page, "Choose the tiers")
    page.get_by_label("Transcription tiers").fill("tx")
    click_button(page, "Save")
    expect(section).to_contain_text("· tier tx@Ana")


def test_selected_segments_are_transcribed_in_turn(app):
    page = app.page
    page.get_by_role("link", name="all recordings").click()
    click_button(page, "Select")
    page.get_by_label("Minutes of speech").fill("0,04")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="What to transcribe")).to_contain_text("2 segments left")
    click_button(page, "Start transcribing")
    for status in ("2 selected segments left", "1 selected segment left"):
        expect(page.locator(".selection-bar")).to_contain_text(status)
        page.keyboard.press("Enter")
    expect(page.locator(".selection-bar")).to_contain_text("Every selected segment")
    assert sum(segment.is_draft for segment in app.read_saved_segments()) == 1


def test_training_stage_is_shown_in_plain_terms_with_its_remaining_time(app):
    job = JobStatus("first", "train", stage="Running the frozen layers", fraction=0.5, remaining_seconds=90)
    app.page.route("**/api/job", lambda route: route.fulfill(json={"job": asdict(job)}))
    expect(app.page.locator("#job")).to_contain_text("Analyzing the audio · about 2 minutes left")


def test_link_form_shows_an_error_and_then_links_a_recording(app, tmp_path):
    page, path = app.page, tmp_path / "large.wav"
    page.get_by_role("link", name="all recordings").click()
    click_button(page, "Link files")
    page.get_by_label("Path").fill(str(path))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(path.name)
    path.write_bytes(synthesize_recording(DRAFT_TEXTS))
    path.with_suffix(".srt").write_text("1\n00:00 --> soon\namma\n")
    click_button(page, "Link")
    expect(page.locator("#alert")).to_contain_text("large.srt")
    page.get_by_role("link", name=path.name).click()
    click_button(page, "New")
    page.keyboard.type("amma")
    app.wait_for_state("saved")
    click_button(page, "Speakers")
    page.get_by_label("Number of speakers").fill("1")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Speaker", exact=True)).to_have_value("S1")
