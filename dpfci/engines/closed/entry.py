"""What `dispatch` asks of every engine."""

from dpfci.engines.closed.assessment import assess_itemset
from dpfci.engines.closed.search import ClosedSearch as new_search

__all__ = ["assess_itemset", "new_search"]
