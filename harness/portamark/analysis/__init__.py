"""What a loop reads and writes, whether its iterations are independent, and what it costs."""
