"""The live faces: Python draws, and the browser moves highlights."""
