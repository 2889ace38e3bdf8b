"""Methods that make draws meet the survey's weighted margins and relations, or known totals."""
