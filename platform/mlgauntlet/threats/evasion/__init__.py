"""Evasion: small changes to a record at test time that make the model get it wrong."""
