"""Reading a fitted model: its summary, rotated axes and control limits."""
