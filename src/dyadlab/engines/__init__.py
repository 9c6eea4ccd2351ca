"""Chats in, text and label logits out. Engines know no game."""
