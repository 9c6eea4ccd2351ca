"""From config files to a validated, immutable study."""
