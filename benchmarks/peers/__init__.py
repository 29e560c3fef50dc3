"""What a competent user would write without this project. Each runs in its own process."""
