"""Inputs that the report tests share."""

import numpy as np

MARKUP = "\"'><script>document.title='ran'</script><img src=x>"
REFERENCES = {"ml": "അമ്മ വീട്ടിൽ വന്നു", "dv": "ބަސް ދިވެހި ރާއްޖެ", MARKUP: "a b c d"}
HYPOTHESES = {"ml": "അമ്മി വീട്ടിൽവന്നു", "dv": "ބިސް ދިވެހި ރާއްޖެ", MARKUP: "a b c d"}


def make_tone(frequency=220, duration_seconds=1):
    phases = np.arange(round(16_000 * duration_seconds)) * 2 * np.pi * frequency / 16_000
    return (0.3 * np.sin(phases)).astype(np.float32)


def list_texts(page, selector):
    return page.locator(selector).all_inner_texts()
