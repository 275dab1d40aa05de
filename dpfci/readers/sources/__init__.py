"""Sources give files and frames as tables or as lines of text, whole or in parts."""
