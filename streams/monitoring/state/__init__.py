"""What the monitor stores between batches, in Redis or in memory."""
