"""Voice activity detection (VAD), and splitting a recording into chunks."""
