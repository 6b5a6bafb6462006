"""An HTTP server with OpenAI's transcription API and a correction page."""
