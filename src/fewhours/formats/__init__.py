"""Transcript file formats: one module for each, with its reader and its writer."""

from fewhours.fileio.output_formats import OUTPUT_SUFFIXES, OutputFormat
from fewhours.formats.document import Annotation, Document
from fewhours.formats.plain_text import check_prose
from fewhours.formats.registry import (
    FileFormat,
    describe_drafts,
    detect_format,
    extract_segments,
    read_document,
    read_segments,
    render,
)

__all__ = [
    "OUTPUT_SUFFIXES",
    "Annotation",
    "Document",
    "FileFormat",
    "OutputFormat",
    "check_prose",
    "describe_drafts",
    "detect_format",
    "extract_segments",
    "read_document",
    "read_segments",
    "render",
]
