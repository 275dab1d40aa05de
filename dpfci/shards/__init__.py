"""Data that no process holds whole: its parts, and how their rows are routed to the branches of a search."""
