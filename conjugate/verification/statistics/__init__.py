"""Tests of series of numbers, which know nothing of models or labels."""
