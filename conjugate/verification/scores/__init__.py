"""Tests against the model's own density, which need no reference."""
