"""The only code that touches the files of runs, jobs and exports, or lists data files."""
