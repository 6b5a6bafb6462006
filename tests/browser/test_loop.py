"""The loop of transcribing, training, drafting and correcting, with a tiny model."""

import json
import re

from playwright.sync_api import expect
from tiny import FAST_CTC_SETTINGS, save_tiny_checkpoint, synthesize_tones, write_corpus
from tone_project import TOKEN, click_button, open_store

from fewhours.audio import encode_audio
from fewhours.fileio.reading import read_json

JOB_TIMEOUT_MS = 400_000


def test_transcribe_train_draft_and_correct(project, app_url, context, tmp_path):
    write_corpus(project.directory, 24)
    recipe_path, settings = tmp_path / "recipe.toml", FAST_CTC_SETTINGS | {"decoding.lm": "none"}
    recipe_path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    base_model = save_tiny_checkpoint("whisper", tmp_path / "encoder")
    project.update_settings({"base_model": base_model, "recipe": str(recipe_path)})
    texts = {"first.wav": "umi aki kum mau", "second.wav": "kai muk ika amma"}
    page = context.new_page()
    page.goto(f"{app_url}/?token={TOKEN}")
    job_strip, field = page.locator("#job"), page.locator("textarea")

    page.get_by_role("region", name="Recordings").locator("[type=file]").set_input_files(
        [
            {"name": name, "mimeType": "audio/wav", "buffer": encode_audio(synthesize_tones(text))}
            for name, text in texts.items()
        ]
    )
    click_button(page, "Find speech: first.wav")
    page.get_by_role("button", name="Start transcribing").click(timeout=JOB_TIMEOUT_MS)
    field.fill(texts["first.wav"])
    field.press("Enter")
    page.get_by_role("link", name="all recordings").click()
    expect(page.get_by_role("listitem").filter(has_text="first.wav").first).to_contain_text("100% verified")

    click_button(page, "Train")
    page.get_by_label("Language code").fill("xx")
    click_button(page, "Save")
    expect(job_strip).to_contain_text("Training", timeout=JOB_TIMEOUT_MS)
    click_button(page, "Cancel")
    expect(job_strip).to_contain_text("Training was cancelled", timeout=JOB_TIMEOUT_MS)
    click_button(page, "Train")
    page.get_by_role("link", name="second.wav").click()
    expect(job_strip).to_contain_text("The new model is in use", timeout=JOB_TIMEOUT_MS)

    expect(field).to_have_accessible_name("0:00, Draft")
    field.fill(texts["second.wav"])
    field.press("Enter")
    expect(page.locator("#save-state")).to_have_text("Saved")
    for name, text in texts.items():
        [segment] = open_store(project, name).read().segments.values()
        assert (segment.text, segment.is_draft) == (text, False)
    page.get_by_role("link", name="all recordings").click()
    expect(page.get_by_role("img", name="Error rates")).to_be_visible()
    [model], models = project.read_model_history().models, page.get_by_role("region", name="Models")
    evaluation = read_json(project.get_model_directory(model.id) / "training.json")["test"]["xx"]
    expect(models.get_by_role("cell").nth(2)).to_have_text(f"{evaluation['wer']:.1f}%")
    expect(models).to_contain_text("With twice the training speech")
    click_button(page, "Dismiss")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Model 1").click()
    expect(report.value.locator("body")).to_contain_text("WER")

    page.get_by_label("Words to search for").fill("amma")
    page.keyboard.press("Enter")
    page.get_by_role("region", name="Search").get_by_role("link").first.click(timeout=JOB_TIMEOUT_MS)
    expect(field).to_have_value(re.compile("amma"))
