"""Turn results into words, tables and pictures. Nothing here infers or simulates anything."""

from .formats import as_html, as_notebook

__all__ = ["as_html", "as_notebook"]
