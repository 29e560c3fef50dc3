"""One reader for each file format. Each yields `Table`s, and none decides what a column means."""
