"""From a user's file to a corpus: formats, columns, times and words."""
