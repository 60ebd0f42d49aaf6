"""What the dialects share: the shapes of messages, requests and documents, and the rules for a fact."""
