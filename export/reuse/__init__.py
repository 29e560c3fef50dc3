"""Makes new graphs of saved ones: importing, converting and freezing."""
