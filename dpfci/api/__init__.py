"""What users import, and the checking of their options."""
