"""What every layer uses: the budget, disk arrays, draws, units and the operating system."""
