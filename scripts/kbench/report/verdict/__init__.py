"""The verdict on a comparison: one model, a filter that shortens it, and its formats."""
