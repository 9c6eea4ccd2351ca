"""From the dyads' numbers to estimates, intervals and verdicts."""
