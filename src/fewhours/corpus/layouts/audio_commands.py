"""Parsing the shell pipelines that Kaldi and lhotse use as audio sources. No command is ever executed.

A pipeline is accepted only if decoding its input file gives the same speech on the same timeline. Options
are therefore allowed per program and position: ffmpeg's `-t` trims, and sox's `-r` before the input changes
the speed.
"""

import re
import shlex

from fewhours.errors import UserError

MAX_COMMAND_LENGTH = 5000

# Arguments are joined with newlines, which a path in a line-based listing cannot contain.
_INPUT = r" (?P<input>-|[^\n-][^\n]*)"
_FFMPEG_GLOBAL = r" -(?:y|nostdin|nostats|hide_banner|vn)| -(?:threads|v|loglevel) \w+"
_FFMPEG_OUTPUT = (
    r" -f (?:wav|flac)| -a[rc] \d+k?| -ab \d+k?| -(?:acodec|c:a|codec:a) pcm_\w+| -sample_fmt \w+| -bitexact"
    r"| -map_channel 0\.0\.(?P<channel_index>\d{1,3})| -af pan=(?:mono|1c)\|c0=c(?P<pan_index>\d{1,3})"
)
_SOX_GLOBAL = r" -[qRDG]| -V\d?"
_SOX_OUTPUT = r" -t (?:wav|flac)| -[rbc] ?\d+k?| -e signed(?:-integer)?| -s"
_SOX_EFFECT = r" rate(?: -[qlmhv])? \d+k?| channels 1| dither| remix (?P<channel>[1-9]\d{0,2})"
_FLAC_OPTION = r" -[cdsf]+| --(?:decode|stdout|silent|totally-silent)"
_SPH2PIPE_OPTION = r" -f (?:wav|rif)| -p| -c (?P<{}>[12])"
_CONVERSIONS = [
    re.compile(pattern.replace(" ", "\n"))
    for pattern in (
        rf"cat{_INPUT}",
        rf"flac(?:{_FLAC_OPTION})*{_INPUT}(?:{_FLAC_OPTION})*",
        rf"sph2pipe(?:{_SPH2PIPE_OPTION.format('channel')})*{_INPUT}(?:{_SPH2PIPE_OPTION.format('late_channel')})*",
        rf"sox(?:{_SOX_GLOBAL})*(?: -t (?!raw)\w+)?{_INPUT}(?:{_SOX_OUTPUT})* -(?:{_SOX_EFFECT})*",
        rf"ffmpeg(?:{_FFMPEG_GLOBAL})* -i{_INPUT}(?:{_FFMPEG_GLOBAL}|{_FFMPEG_OUTPUT})* (?:-|pipe:1?)",
    )
]
# The number that each group's first channel has.
_FIRST_CHANNELS = {"channel": 1, "late_channel": 1, "channel_index": 0, "pan_index": 0}
_CHANNEL_SELECTORS = ("-map_channel", "-af", "remix")
_STANDARD_INPUT = ("-", "pipe:", "pipe:0", "/dev/stdin")


def parse_conversion(command: str) -> tuple[str, int | None]:
    """Return the input file of a pipeline that only converts it, and the selected channel, from 1."""
    stages = [_match_stage(arguments) for arguments in _split_pipeline(command)]
    matches = [match for match in stages if match]
    reads_standard_input = [match["input"] in _STANDARD_INPUT for match in matches]
    channels = [
        int(number) + 1 - _FIRST_CHANNELS[group]
        for match in matches
        for group, number in match.groupdict().items()
        if group in _FIRST_CHANNELS and number
    ]
    if not stages or reads_standard_input != [False] + [True] * (len(stages) - 1) or len(channels) > 1:
        raise UserError(
            "this audio source is a shell command other than a plain format conversion, and fewhours never "
            "executes commands. Replace it with the path of an audio file.",
            code="unsupported_audio_command",
        )
    return matches[0]["input"], next(iter(channels), None)


def _split_pipeline(command: str) -> list[list[str]]:
    """Return the arguments of each stage; no stages if the command uses other shell syntax."""
    if len(command) > MAX_COMMAND_LENGTH or re.search("[$`\n]", command):
        return []
    lexer = shlex.shlex(command.replace("2>/dev/null", "").rstrip(" |"), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    stages: list[list[str]] = [[]]
    try:
        for token in lexer:
            if token == "|":
                stages.append([])
            else:
                stages[-1].append(token)
    except ValueError:  # An unclosed quote.
        return []
    return stages


def _match_stage(arguments: list[str]) -> re.Match[str] | None:
    if not arguments or sum(map(arguments.count, _CHANNEL_SELECTORS)) > 1:
        return None
    stage = "\n".join([arguments[0].rpartition("/")[2], *arguments[1:]])
    return next(filter(None, (pattern.fullmatch(stage) for pattern in _CONVERSIONS)), None)
