"""What a workshop needs around the lessons: copying, serving, checking and exporting them."""
