"""The verb `script`. It lives here because an old project may have a `trainer` of its own."""
