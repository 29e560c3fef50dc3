"""How users' functions are registered, found, loaded and given params."""
