"""File mutations, including those inside an archive and those with a recomputed checksum."""

import io
import json
import re
import struct
import zipfile
import zlib

from fewhours.lm import storage

# Repeated duplication would grow a file exponentially.
MAX_FILE_BYTES = 100_000
NUMBERS = [b"0", b"1", b"-1", b"13", b"-99", b"1e308", b"-1e308", b"nan", b"-inf", b"2000000000", b"9" * 5000]
SNIPPETS = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;|\"'\\[]{}<>:=\xff"),
    *(b"<s>", b"</s>", b"<unk>", b"<UNK>", b"\\end\\", b"\\ud800", b"null", b"[" * 990, b'{"a":' * 990),
    *(text.encode() for text in ("\ufeff", "\u2028", "\x85", "\u0301", "한", "▁", "XFD")),
]
INTEGERS = [0, 1, 2, 31, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
VALUES = [None, True, -1, 0, 8, 2**70, 0.5, float("nan"), "", "(", "\\9", "char", "word", [], [[]], {}]


def mutate_file(data, rng):
    if data.startswith(b"PK") and rng.random() < 0.8:
        return _mutate_archive_member(data, rng)
    if data.startswith(storage.MAGIC) and rng.random() < 0.2:
        return _mutate_lm_header(data, rng)
    # A binary file of another length fails the size check, so its body would never be parsed.
    preserve_length = b"\0" in data and rng.random() < 0.9
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8, 40])):
        mutate = (
            _overwrite_integer
            if preserve_length
            else rng.choice([_overwrite_integer, _splice_snippet, _replace_number, _copy_token])
        )
        data = mutate(data, rng)[:MAX_FILE_BYTES]
    return data


def _overwrite_integer(data, rng):
    width = rng.choice([1, 1, 4, 8])
    index = rng.randrange(len(data) // width + 1) * width
    number = rng.choice([*INTEGERS, *(rng.getrandbits(64) for _ in INTEGERS)]) % 256**width
    replacement = number.to_bytes(width, "little") * rng.choice([1, 1, 1, 1, 64])
    return (data[:index] + replacement + data[index + len(replacement) :])[: len(data)]


def _splice_snippet(data, rng):
    index = rng.randrange(len(data) + 1)
    return (
        data[:index] + rng.choice([b"", *SNIPPETS]) + data[index + rng.choice([0, 0, 1, 1, 8, len(data)]) :]
    )


def _replace_number(data, rng):
    spans = [match.span() for match in re.finditer(rb"-?\d[\d.]*", data)]
    start, end = rng.choice(spans or [(0, 0)])
    return data[:start] + rng.choice(NUMBERS) + data[end:]


def _copy_token(data, rng):
    """Replace a line, word or XML tag with copies of another, or insert such copies before it."""
    tokens = re.split(rng.choice([rb"(?<=\n)", rb"(\s)", rb"(?<=>)"]), data)
    index = rng.randrange(len(tokens))
    tokens[index : index + rng.randrange(2)] = [rng.choice(tokens)] * rng.choice([0, 1, 1, 1, 2, 30])
    return b"".join(tokens)


def _mutate_archive_member(data, rng):
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        target_name = rng.choice([*source.namelist(), *["xl/worksheets/sheet1.xml"] * 10])
        for name in source.namelist():
            target.writestr(
                name, mutate_file(source.read(name), rng) if name == target_name else source.read(name)
            )
    return output.getvalue()


def _mutate_lm_header(data, rng):
    start = len(storage.MAGIC) + 12
    end = start + struct.unpack_from("<I", data, start - 8)[0]
    body = data[end + -end % storage.ALIGNMENT_BYTES :]
    header = json.dumps(_replace_json_value(json.loads(data[start:end]), rng)).encode()
    prefix = data[: start - 8] + struct.pack("<II", len(header), zlib.crc32(header)) + header
    return prefix + bytes(-len(prefix) % storage.ALIGNMENT_BYTES) + body


def _replace_json_value(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = _replace_json_value(value[key], rng)
    return value
