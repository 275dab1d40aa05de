"""From itemsets to findings: rules, contrasts, and itemsets on other data. `passes.py` reaches the data."""
