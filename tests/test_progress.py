import pytest

import fewhours
from fewhours.execution.progress import logger, track_progress


class RecordingMonitor(fewhours.Monitor):
    def __init__(self, max_report_count):
        self.events, self.max_report_count = [], max_report_count

    def report_progress(self, stage, completed, total):
        self.events.append((stage, completed, total))

    def end_stage(self, stage):
        self.events.append(stage)

    def is_cancelled(self):
        return len(self.events) >= self.max_report_count


def test_monitor_receives_progress_and_cancels_job():
    monitor = RecordingMonitor(max_report_count=3)
    with (
        pytest.raises(fewhours.CancelledError),
        fewhours.use_monitor(monitor),
        track_progress("A", 9) as advance,
    ):
        for _ in range(9):
            advance(1)
    assert monitor.events == [("A", 0, 9), ("A", 1, 9), ("A", 2, 9), "A"]


def test_messages_are_printed_only_inside_show_progress(capsys):
    logger.info("outside")
    with fewhours.show_progress():
        logger.info("inside")
    assert capsys.readouterr() == ("", "inside\n")
