"""The life of a job: accepting it, scheduling its batches on workers, and committing them."""
