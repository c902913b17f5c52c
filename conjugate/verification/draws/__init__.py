"""The draws under test: read from any source, with how they were rounded and whether they repeat."""
