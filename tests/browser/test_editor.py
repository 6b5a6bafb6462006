"""Editing and playback in the app's editor."""

import pytest
from playwright.sync_api import expect
from tone_project import DRAFT_TEXTS, click_button, click_word, get_texts, make_draft

from fewhours.projects.changes import Change
from fewhours.transcript import Segment

MARKUP = "<img src=x>"


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_keyboard_corrects_doubtful_words_and_accepts_segments(app):
    page = app.page
    expect(page.get_by_role("textbox", name="0:00, Draft")).to_be_focused()
    expect(page.locator("mark")).to_have_text(["muk", "umi"])
    assert page.locator("textarea[tabindex='0']").count() == 1
    press_keys(page, "Control+d")
    expect(page.get_by_role("status").last).to_contain_text("mak, kaimuk")
    press_keys(page, "Tab", "Tab", "Enter", "Control+d")
    page.keyboard.type("uma")
    press_keys(page, "ArrowDown", "Enter")
    assert [segment.is_draft for segment in app.read_saved_segments()] == [True, True, False]
    press_keys(page, "Control+u", "Enter", "Enter")
    expect(page.locator("mark")).to_have_count(0)
    assert [(segment.text, segment.is_draft) for segment in app.read_saved_segments()] == [
        ("amma kaimuk", False),
        ("ika uma aki", False),
        ("mau kum amma", False),
    ]


def test_only_accepting_verifies_and_a_reload_keeps_the_doubtful_words_of_drafts(app):
    page = app.page
    page.keyboard.type("a")
    press_keys(page, "PageDown", "Enter")
    app.get_field(2).fill("")
    page.keyboard.type("half")
    assert [segment.is_draft for segment in app.read_saved_segments()] == [True, False, True]
    page.reload()
    expect(page.locator("mark")).to_have_text(["muk"])
    app.get_field(1).fill("ika umi")
    assert not app.read_saved_segments()[1].is_draft
    click_button(page, "Reopen")
    assert app.read_saved_segments()[1].is_draft
    assert len(app.store.read().edited_draft_ids) == 3


def test_click_selects_a_word_and_undo_reverts_whole_edits(app):
    page = app.page
    click_word(page, "muk")
    page.keyboard.type("hardly")
    click_word(page, "kai")
    press_keys(page, "Backspace")
    page.keyboard.type("ku")
    assert get_texts(page)[0] == "amma ku hardly"
    click_button(page, "Undo")
    assert get_texts(page)[0] == "amma kai hardly"
    press_keys(page, "Control+z")
    expect(page.locator("mark")).to_have_text(["muk", "umi"])
    assert [(item.text, item.is_draft) for item in app.read_saved_segments()] == [
        (text, True) for text in DRAFT_TEXTS
    ]
    press_keys(page, "Control+Shift+z")
    assert app.read_saved_texts()[0] == "amma kai hardly"


def test_split_merge_speaker_and_deletion_are_saved(app):
    page = app.page
    press_keys(page, *["ArrowRight"] * 5, "Control+Enter")
    left, right, *_ = app.read_saved_segments()
    assert (left.text, left.end, right.text, right.start) == ("amma", 1.13, "kai muk", 1.13)
    press_keys(page, "Control+j")
    page.get_by_label("Speaker", exact=True).fill("Rosa")
    press_keys(page, "Tab", "PageDown")
    click_button(page, "Delete")
    expected = [("amma", 1.13, None), ("kai muk ika umi aki", 5.18, "Rosa")]
    assert [(item.text, item.end, item.speaker) for item in app.read_saved_segments()] == expected
    press_keys(page, *["Control+z"] * 4)
    assert [(item.text, item.speaker) for item in app.read_saved_segments()] == [
        (text, None) for text in DRAFT_TEXTS
    ]


def test_split_at_a_guessed_time_turns_verified_text_into_drafts(app):
    draft_flags = app.page.evaluate(
        """async (url) => {
          const { splitSegment } = await import(new URL("../editor/operations.js", url));
          const segment = { id: "a", start: 0, end: 2, text: "amma kai", is_draft: false, words: [] };
          return [undefined, 1].map((time) => splitSegment(segment, 4, time).map((c) => c.after.is_draft));
        }""",
        app.page.locator("script[type=module]").evaluate("script => script.src"),
    )
    assert draft_flags == [[True, True], [False, False]]


def test_waveform_drags_move_boundaries_and_create_segments(app):
    page, box = app.page, app.page.get_by_role("slider").bounding_box()
    for times in ((0.5, 0.2), (2.32, 4.5), (5.5, 6.2)):
        start_x, end_x = (box["x"] + box["width"] * time / 9 for time in times)
        page.mouse.move(start_x, box["y"] + 60)
        page.mouse.down()
        page.mouse.move(end_x, box["y"] + 60, steps=2)
        page.mouse.up()
    page.get_by_label("End", exact=True).press("ArrowUp")
    times = [time for segment in app.read_saved_segments()[:3] for time in (segment.start, segment.end)]
    assert times == pytest.approx([0.2, 3.5, 3.5, 5.18, 5.5, 6.25], abs=0.02)


def test_playback_highlights_the_spoken_word_and_loops(app):
    page = app.page
    page.get_by_label("Playback mode").select_option("loop")
    page.get_by_label("Speed").select_option("1.5")
    page.evaluate("""() => {
        window.highlights = [];
        new MutationObserver(() => {
            const word = document.querySelector(".backdrop .playing")?.textContent;
            if (word) highlights.push([word, document.querySelector("audio").currentTime]);
        }).observe(document.querySelector(".segments"), {subtree: true, attributeFilter: ["class"]});
    }""")
    press_keys(page, "Escape")
    page.wait_for_function("() => highlights.filter(([word]) => word === 'kai').length > 1")
    press_keys(page, "Escape")
    assert page.locator("audio").evaluate("audio => [audio.paused, audio.playbackRate]") == [True, 1.5]
    words = {word.text: word for word in make_draft(0, DRAFT_TEXTS[0]).words}
    for text, time in page.evaluate("highlights"):
        assert words[text].start - 0.05 <= time <= words[text].end + 0.2


def test_long_transcript_keeps_the_active_and_the_playing_segment_in_view(app):
    page, texts = app.page, [f"word{index}" for index in range(120)]
    insertions = [
        Change(text, None, Segment(text=text, start=index / 20, end=(index + 1) / 20, speaker="B"))
        for index, text in enumerate(texts)
    ]
    app.store.apply_changes(insertions)
    expect(page.locator(".segment")).to_have_count(123)
    actual_ids = page.locator(".segment").evaluate_all("rows => rows.map(row => row.dataset.id)")
    assert actual_ids == list(app.store.read().segments)
    press_keys(page, "Control+u", "Control+u", "Escape")
    expect(page.locator("textarea:focus")).to_have_value(DRAFT_TEXTS[2])
    expect(page.locator("textarea:focus")).to_be_in_viewport()
    page.get_by_label("Playback mode").select_option("continuous")
    page.get_by_role("slider").click(position={"x": 600, "y": 60})
    click_button(page, "Play")
    expect(page.locator("audio")).to_have_js_property("ended", True)
    expect(page.locator(".segment").last).to_be_in_viewport()
    expect(page.locator(".segment.active")).not_to_be_in_viewport()


def test_replace_all_is_one_edit_and_does_not_verify_drafts(app):
    page = app.page
    press_keys(page, "Control+f")
    page.keyboard.type("AMMA")
    press_keys(page, "Enter", "Enter")
    expect(page.get_by_role("search")).to_contain_text("2 of 2")
    page.get_by_label("Replace with").fill("$&")
    click_button(page, "Replace all")
    assert app.read_saved_texts() == ["$& kai muk", "ika umi aki", "mau kum $&"]
    assert all(segment.is_draft for segment in app.read_saved_segments())
    click_button(page, "Undo")
    assert app.read_saved_texts() == DRAFT_TEXTS


def test_input_methods_scripts_and_character_buttons_fit_a_phone(app, project):
    page = app.page
    project.update_settings({"characters": ["ŋ"]})
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    app.get_field(0).fill("")
    session = app.context.new_cdp_session(page)
    for text in ("m", "ma"):
        session.send("Input.imeSetComposition", {"text": text, "selectionStart": 1, "selectionEnd": 1})
    for properties in ({"key": "Enter", "isComposing": True}, {"key": "z", "ctrlKey": True, "altKey": True}):
        app.get_field(0).dispatch_event("keydown", properties)
    session.send("Input.insertText", {"text": "മ"})
    click_button(page, "ŋ")
    app.get_field(1).fill("سلام دنیا ")
    app.wait_for_state("saved")
    page.keyboard.insert_text(MARKUP)
    assert app.read_saved_texts()[:2] == ["മŋ", f"سلام دنیا {MARKUP}"]
    assert app.get_field(1).evaluate("field => field.matches(':dir(rtl)')")
    assert page.locator("img").count() == 0
    assert page.get_by_role("main").evaluate("main => main.scrollWidth") == 390
