"""What `dispatch` asks of every engine."""

from dpfci.engines.support.assessment import assess_itemset
from dpfci.engines.support.search import SupportSearch as new_search

__all__ = ["assess_itemset", "new_search"]
