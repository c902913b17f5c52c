"""Only pickles from release 0.1.0 import this."""
