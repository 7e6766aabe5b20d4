"""Files, frames and batches, the spellings of numbers and dates, and safe writing."""
