"""What the command line records beside a posterior, so that a later run neither mixes nor repeats data."""

from dataclasses import dataclass, field

type Setting = str | int | bool | list[str]


@dataclass(frozen=True)
class Input:
    """A file or sheet that was fitted: its name then, and the length and the hash of its content."""

    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Origin:
    """The options with which the last files were read, and all files so far."""

    options: dict[str, Setting] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
