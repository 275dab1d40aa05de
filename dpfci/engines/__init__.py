"""The kinds of itemset, and the searches that find them. Start with `kinds` and `protocol`."""
