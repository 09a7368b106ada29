"""Live sessions: computing one step at a time. docs/sessions.md describes them."""
