"""One HTML page about runs, searches and retraining jobs."""
