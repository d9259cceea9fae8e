"""What the workflow routes rest on: from a request to a leg of a run, and from that leg to a reply."""
