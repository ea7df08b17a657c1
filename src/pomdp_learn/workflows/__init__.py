"""What users call: `learn`, `fit`, `Agent`, and their run folders."""
