"""`Model.auto`: the additive model of a table, and the search beyond it."""

from .additive import identifier_note, idle_group_note
from .plan import Plan, plan_for, with_bounds
from .search import search

__all__ = ["Plan", "identifier_note", "idle_group_note", "plan_for", "search", "with_bounds"]
