"""Saving priors and posteriors to files, and reading them back."""

from .format import read, replace_file, save

__all__ = ["read", "replace_file", "save"]
