"""The engine for a model behind a server: llama-server, vLLM, Ollama or a hosted API."""
