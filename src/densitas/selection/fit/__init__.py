"""The design cycle: candidates, their ranking, and an honest score for the winner."""
