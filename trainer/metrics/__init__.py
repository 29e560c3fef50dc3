"""What a metric is measured from, and which way it is better."""
