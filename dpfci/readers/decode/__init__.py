"""Decoding turns one part of a source into rows, by a `Schema` and without guessing."""
