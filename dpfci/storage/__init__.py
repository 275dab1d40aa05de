"""Paths and URLs, and files that appear whole or not at all."""
