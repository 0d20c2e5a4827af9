"""What a fit predicts: abundances, metabolic rates, and their spread over space."""
