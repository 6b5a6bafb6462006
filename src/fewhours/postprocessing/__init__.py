"""From recognized words to written text: sentence boundaries, case and punctuation."""
