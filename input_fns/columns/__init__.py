"""From the columns that were read to a spec, and to the arrays that it describes."""
