"""The one scoring path: named columns, encoder, session, scores."""
