"""Who validates, under what policy, and who may trade."""
