"""From the tests to a table, sentences and plots."""
