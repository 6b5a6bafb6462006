"""Results as self-contained HTML pages."""

from fewhours.reports.corpus import write_corpus_report
from fewhours.reports.evaluation import write_evaluation_report, write_utterance_table
from fewhours.reports.study import write_study_report
from fewhours.reports.study_tables import write_study_latex, write_study_markdown, write_study_table
from fewhours.reports.training import write_training_report

__all__ = [
    "write_corpus_report",
    "write_evaluation_report",
    "write_study_latex",
    "write_study_markdown",
    "write_study_report",
    "write_study_table",
    "write_training_report",
    "write_utterance_table",
]
