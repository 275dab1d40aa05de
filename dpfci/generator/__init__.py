"""Synthetic uncertain data in the IBM Quest model."""
