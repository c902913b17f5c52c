"""The pieces of a report, in plain text. Only the template turns them into markup, and it escapes them all."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

type Tone = Literal["plain", "good", "warning", "bad"]


@dataclass(frozen=True)
class Paragraph:
    text: str
    quiet: bool = False

    kind: ClassVar = "paragraph"


@dataclass(frozen=True)
class Banner:
    """The one thing that the reader must not miss."""

    headline: str
    text: str
    tone: Tone

    kind: ClassVar = "banner"


@dataclass(frozen=True)
class Points:
    items: Sequence[tuple[Tone, str]]

    kind: ClassVar = "points"


@dataclass(frozen=True)
class Table:
    """Each row starts with its label. `folded` is the line that opens a table which starts closed."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: bool = True
    folded: str = ""

    kind: ClassVar = "table"


@dataclass(frozen=True)
class Picture:
    svg: str
    description: str

    @property
    def uri(self) -> str:
        """As an image, a drawing shares no ids or styles with the page, and still uses the reader's fonts."""
        return "data:image/svg+xml;base64," + b64encode(self.svg.encode()).decode()


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]

    kind: ClassVar = "gallery"


type Block = Paragraph | Banner | Points | Table | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Part:
    """Sections under one heading, which is empty if the report has a single model."""

    title: str
    sections: Sequence[Section]
