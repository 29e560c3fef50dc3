"""How users' functions are registered, found, given params and held to account."""
