"""From the tables that were read to a spec, and to the arrays that it describes."""
