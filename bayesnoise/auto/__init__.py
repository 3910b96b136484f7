"""`Model.auto`: the additive model of a table, and the search beyond it."""

from .additive import additive_spec, identifier_note
from .search import search

__all__ = ["additive_spec", "identifier_note", "search"]
