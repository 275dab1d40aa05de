"""MPFCI (Tong, Chen, Ding 2012): the frequent closed itemsets of transactions that exist with a probability.

`walk` visits the itemsets that are closed with all rows present. `lists` and `masks` hold a node's rows,
`frequency` finds its frequent probability, and `closedness` its frequent closed probability: from its `gaps`,
by `exclusion`, `groups`, `bounds` or `sampling`. Start with `records`, which defines the words.
"""
