"""A project in the tone language, and a driver for its editor in a browser."""

from dataclasses import replace

import numpy as np
from playwright.sync_api import expect
from tiny import synthesize_tones

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.projects.changes import Change
from fewhours.transcript import Segment, Word

TOKEN = "secret"
DRAFT_TEXTS = ["amma kai muk", "ika umi aki", "mau kum amma"]
ALTERNATIVES = {"muk": ("mak", "kaimuk"), "umi": ("imi",)}
SECONDS_PER_CHARACTER = 0.14
SEGMENT_INTERVAL_SECONDS = 3


def synthesize_recording(texts):
    """Return a WAV file in which each text starts 0.5 s into its own interval."""
    samples = np.zeros((len(texts), SEGMENT_INTERVAL_SECONDS * SAMPLE_RATE), np.float32)
    for row, text in zip(samples, texts, strict=True):
        tones = synthesize_tones(text)
        row[SAMPLE_RATE // 2 :][: len(tones)] = tones
    return encode_audio(samples.ravel())


def make_draft(index, text):
    start, words = index * SEGMENT_INTERVAL_SECONDS + 0.5, []
    offset = start
    for word in text.split():
        end, alternatives = offset + len(word) * SECONDS_PER_CHARACTER, ALTERNATIVES.get(word, ())
        words.append(Word(word, round(offset, 3), round(end, 3), 0.3 if alternatives else 0.9, alternatives))
        offset = end + SECONDS_PER_CHARACTER
    return Segment(text=text, start=start, end=round(offset, 3), words=tuple(words), is_draft=True)


def open_store(project, name):
    [recording] = [item for item in project.scan().recordings.values() if item.name == name]
    return project.open_transcript(recording.id)


def write_drafted_recording(project, name="talk.wav"):
    (project.directory / name).write_bytes(synthesize_recording(DRAFT_TEXTS))
    store, drafts = open_store(project, name), [make_draft(*item) for item in enumerate(DRAFT_TEXTS)]
    store.apply_changes(
        [Change(f"fh{index:012}", None, replace(draft, words=())) for index, draft in enumerate(drafts)]
    )
    project.open_words(store.recording.id).add_hypotheses("tones", drafts)
    return store


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_word(page, text):
    """Click the text field where it covers the word."""
    page.locator(".backdrop").get_by_text(text, exact=True).first.click(force=True)


def get_texts(page):
    return page.locator("textarea").evaluate_all("fields => fields.map(field => field.value)")


class AppDriver:
    def __init__(self, context, launch_url, store):
        self.context, self.store = context, store
        self.url = launch_url.partition("/?")[0]
        context.request.get(launch_url)
        self.page = self.open_tab()

    def open_tab(self):
        page = self.context.new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{self.url}/#/recordings/{self.store.recording.id}")
        expect(page.locator("textarea")).to_have_count(len(self.store.read().segments))
        return page

    def get_field(self, index):
        return self.page.locator("textarea").nth(index)

    def wait_for_state(self, state):
        expect(self.page.locator("#save-state")).to_have_attribute("data-state", state)

    def read_saved_segments(self):
        self.wait_for_state("saved")
        return list(self.store.read().segments.values())

    def read_saved_texts(self):
        return [segment.text for segment in self.read_saved_segments()]
