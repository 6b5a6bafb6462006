"""The page of `serve`."""

import io
import json
import re

import av
import pytest
from playwright.sync_api import expect
from tiny import TONE_FREQUENCIES, synthesize_tones
from tone_model import BlockingToneModel
from tone_project import click_button, click_word

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import read_corpus
from fewhours.formats import read_segments
from fewhours.formats.elan_transcript import ElanTranscript
from fewhours.inference.ctc import CtcRecognizer
from fewhours.projects.edited_drafts import find_edited_drafts
from fewhours.server.app import create_app
from fewhours.server.middleware import RequestLimits
from fewhours.text import Normalizer

TEXT = "amma kai muk ika umi"


@pytest.fixture
def model():
    model = BlockingToneModel()
    yield model
    model.is_unblocked.set()


@pytest.fixture
def open_page(context, start_application, model):
    def navigate(api_key=None, max_queue=16):
        recognizer = CtcRecognizer(model, ["", *TONE_FREQUENCIES], 0, Normalizer.for_language("sw"), None)
        page = context.new_page()
        page.goto(start_application(create_app(recognizer, "tones", RequestLimits(5, 1, max_queue), api_key)))
        return page

    return navigate


def upload_file(page, content=None, name="talk.wav"):
    content = encode_audio(synthesize_tones(TEXT)) if content is None else content
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "audio/wav", "buffer": content})


def export_file(page, label, directory):
    click_button(page, "Export")
    with page.expect_download() as download:
        click_button(page, label)
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def encode_aiff(samples):
    buffer = io.BytesIO()
    with av.open(buffer, "w", "aiff") as container:
        stream = container.add_stream("pcm_s16be", SAMPLE_RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode()])
    return buffer.getvalue()


def test_joined_words_span_both_and_persist_after_tab_closes(open_page, context, tmp_path):
    page = open_page()
    upload_file(page)
    expect(page.locator("textarea")).to_have_value(TEXT)
    [original] = json.loads(export_file(page, "JSON", tmp_path).read_text("utf-8"))["segments"]
    [draft] = read_segments(export_file(page, "ELAN", tmp_path))
    assert draft.is_draft
    page.locator("textarea").fill("amma kaimuk ika umi")
    assert find_edited_drafts(ElanTranscript.read(export_file(page, "ELAN", tmp_path)))
    click_button(page, "Accept")
    url = page.url.partition("#")[0]
    page.close()
    page = context.new_page()
    page.goto(url)
    page.get_by_role("link", name="talk.wav").click()
    [segment] = json.loads(export_file(page, "JSON", tmp_path).read_text("utf-8"))["segments"]
    joined, (_, kai, muk, *_) = segment["words"][1], original["words"]
    assert (joined["text"], joined["start"], joined["end"]) == ("kaimuk", kai["start"], muk["end"])
    export_file(page, "Audio (WAV)", tmp_path)
    corpus = read_corpus(export_file(page, "ELAN", tmp_path))
    assert [(item.text, item.audio.name) for item in corpus] == [("amma kaimuk ika umi", "talk.wav")]


def test_exported_files_open_with_a_chosen_or_a_stored_recording(open_page, tmp_path):
    page = open_page()
    upload_file(page)
    page.locator("textarea").fill("amma kai")
    json_path, audio_path = (export_file(page, label, tmp_path) for label in ("JSON", "Audio (WAV)"))
    page.get_by_label("Speaker", exact=True).fill("Rosa")
    page.locator("textarea").press("Enter")
    elan_path = export_file(page, "ELAN", tmp_path)
    page = open_page()
    page.locator("[type=file]").set_input_files(elan_path)
    expect(page.get_by_role("alert")).to_contain_text("together with its recording")
    for paths, name in (([json_path, audio_path], "0:00, Draft"), ([elan_path], "0:00, Rosa, Verified")):
        page.locator("[type=file]").set_input_files(paths)
        expect(page.get_by_role("textbox", name=name)).to_have_value("amma kai")
        page.get_by_role("link", name="all recordings").click()


def test_edit_during_a_download_is_kept_and_a_changed_key_is_requested(open_page):
    page = open_page(api_key="secret")
    for key in ("wrong", "secret"):
        page.get_by_label("API key").fill(key)
        with page.expect_response("**/v1/models"):
            page.keyboard.press("Enter")
    upload_file(page)
    pending_routes = []
    page.route("**/v1/render", lambda route: pending_routes.append(route), times=1)
    click_button(page, "Export")
    click_button(page, "Plain text")
    page.locator("textarea").fill("during")
    expect(page.locator("#save-state")).to_contain_text("Saved")
    pending_routes[0].continue_(headers={"Authorization": "Bearer outdated"})
    page.get_by_label("API key").fill("secret")
    with page.expect_download():
        click_button(page, "Unlock")
    page.reload()
    expect(page.locator("textarea")).to_have_value("during")


def test_empty_file_cancellation_and_aiff_playback(open_page, model):
    page = open_page()
    upload_file(page, b"", "<b>.wav")
    expect(page.get_by_role("alert")).to_contain_text("<b>.wav: The file is empty")
    model.is_unblocked.clear()
    upload_file(page)
    expect(page.locator(".upload")).to_contain_text("Transcribing talk.wav")
    click_button(page, "Cancel")
    expect(page.get_by_role("progressbar")).to_have_count(0)
    model.is_unblocked.set()
    upload_file(page, encode_aiff(synthesize_tones(TEXT)), "talk.aiff")
    expect(page.locator("audio")).to_have_js_property("readyState", 4)
    click_word(page, "muk")
    page.wait_for_function(
        "() => (audio => audio.played.length && audio.paused)(document.querySelector('audio'))"
    )
    start, end = page.locator("audio").evaluate("audio => [audio.played.start(0), audio.played.end(0)]")
    assert start == pytest.approx(1.1, abs=0.05) and end >= 1.68


@pytest.mark.parametrize("max_queue", [16, 0])
def test_double_click_opens_one_microphone_and_the_recording_is_kept(open_page, max_queue):
    page, downloads = open_page(max_queue=max_queue), []
    page.on("download", lambda download: downloads.append(download.suggested_filename))
    page.evaluate("""() => {
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        window.streams = [];
        navigator.mediaDevices.getUserMedia = async (kind) => streams[streams.push(await open(kind)) - 1];
    }""")
    page.get_by_role("button", name="Record", exact=True).dblclick()
    page.get_by_role("button", name="Stop").click(delay=600)
    if max_queue:
        expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"recording(-\d+){6}\.wav"))
    else:
        expect(page.get_by_role("alert")).to_contain_text("has been downloaded")
        assert (downloads or [page.wait_for_event("download").suggested_filename])[0].endswith(".webm")
    assert page.evaluate("streams.map(stream => stream.active)") == [False]
