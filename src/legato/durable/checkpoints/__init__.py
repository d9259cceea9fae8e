"""What a durable run stores as it goes, and how that is replayed."""
