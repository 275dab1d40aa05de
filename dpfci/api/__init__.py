"""This holds what users import, and checks their options."""
