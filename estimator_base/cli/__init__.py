"""One declaration of each setting, served as both a keyword and a flag."""
