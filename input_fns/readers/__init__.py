"""One reader for each kind of file. Each yields `Rows`, and none decides what a column means."""
