"""The runtime for a language model on a server with the chat API of OpenAI."""
