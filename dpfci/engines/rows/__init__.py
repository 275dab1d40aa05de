"""MPFCI (Tong, Chen, Ding 2012): the frequent closed itemsets of transactions that exist with a probability.

`search` and `goal` set a run up, and `visit` makes each itemset that is closed with all rows present.
`layouts` is the way to its rows, `frequency` finds its frequent probability, and `closedness` its frequent
closed probability: from its `gaps`, by `inclusion_exclusion`, `groups`, `bounds` or `sampling`.
Start with `state`, which defines the words.
"""
