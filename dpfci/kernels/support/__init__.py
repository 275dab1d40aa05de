"""The search for the kinds that are defined by support: frequent, support-closed and maximal."""
