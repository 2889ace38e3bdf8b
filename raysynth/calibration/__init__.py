"""Methods that make draws meet the survey's weighted margins and slopes, or known totals."""
