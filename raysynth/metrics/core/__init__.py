"""What all metrics share: their contract, and files coded for comparison."""
