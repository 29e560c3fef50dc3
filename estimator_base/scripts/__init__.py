"""The command `script`. It is here because an old project may have a `trainer` of its own."""
