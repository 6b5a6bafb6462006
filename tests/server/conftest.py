import threading
from contextlib import ExitStack, contextmanager

import pytest
from tiny import TONE_FREQUENCIES
from tone_model import BlockingToneModel

from fewhours.inference.ctc import CtcRecognizer
from fewhours.server.app import create_app
from fewhours.server.middleware import RequestLimits
from fewhours.server.running import bind_socket, create_server, get_url
from fewhours.text import Normalizer


@pytest.fixture
def recognizer():
    return CtcRecognizer(BlockingToneModel(), ["", *TONE_FREQUENCIES], 0, Normalizer.for_language("sw"), None)


@pytest.fixture
def start_server(recognizer):
    """Start a server on a free loopback port, and return its URL."""

    @contextmanager
    def run_server(api_key=None, allowed_origins=(), **overrides):
        limits = RequestLimits(**{"max_megabytes": 5, "max_minutes": 1, "max_queue": 16} | overrides)
        with bind_socket("127.0.0.1", 0, api_key) as listener:
            server = create_server(create_app(recognizer, "tones", limits, api_key, allowed_origins))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            yield get_url(listener)
            recognizer.model.is_unblocked.set()
            server.should_exit = True
            thread.join()

    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(run_server(**options))
