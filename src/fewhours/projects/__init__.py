"""The project directory of the app: its recordings, edit history and conflict detection."""
