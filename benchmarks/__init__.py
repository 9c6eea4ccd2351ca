"""Speed, against one call at a time and against llama-server. See docs/performance.md."""
