"""What the figures share: their style, panels, marks and labels."""
