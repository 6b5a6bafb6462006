"""Studies: several training configurations (arms), each with several seeds, compared on one test split."""
