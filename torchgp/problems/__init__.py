"""What fitness means."""
