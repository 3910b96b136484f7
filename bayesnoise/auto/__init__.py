"""`Model.auto`: the additive model of a table, and the search beyond it."""

from .additive import additive_spec, identifier_note, idle_group_note
from .search import Plan, search

__all__ = ["Plan", "additive_spec", "identifier_note", "idle_group_note", "search"]
