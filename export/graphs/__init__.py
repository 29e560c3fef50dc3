"""Reading and editing saved graphs, without running them."""
