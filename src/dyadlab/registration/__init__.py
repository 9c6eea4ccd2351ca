"""A registered plan: freezing it, its document, and how a study departs from it."""
