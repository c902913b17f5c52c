"""Read a report back as its reader would see it."""

from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """The text and the table rows under each heading, the tags in use, and the text of the pictures."""

    def __init__(self, path):
        super().__init__()
        self.sections, self.rows, self.tags, self.drawn = {"": ""}, {}, set(), []
        self._title, self._within = "", None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag in ("h2", "h3", "td", "th", "style"):
            self._within = tag
        if tag == "tr":
            self.rows.setdefault(self._title, []).append([])
        elif tag in ("td", "th"):
            self.rows[self._title][-1].append("")
        elif tag == "img":
            svg = ElementTree.fromstring(b64decode(dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,")))
            self.drawn += [text.text for text in svg.findall(".//{*}text")]

    def handle_endtag(self, tag):
        if tag == self._within:
            self._within = None

    def handle_data(self, data):
        if self._within in ("h2", "h3"):
            self._title = data
            self.sections.setdefault(data, "")
        elif self._within != "style":
            self.sections[self._title] += data
            if self._within:
                self.rows[self._title][-1][-1] += data

    def cell(self, section, row, column):
        """The first such cell under the heading."""
        header = next(cells for cells in self.rows[section] if column in cells)
        return next(cells for cells in self.rows[section] if cells[0] == row)[header.index(column)]

    def number(self, section, row, column):
        text = self.cell(section, row, column).replace("−", "-").replace(",", "")
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
