"""Runs, searches and jobs as HTML. `page.py` makes a report, and `card.py` a notebook's result."""
