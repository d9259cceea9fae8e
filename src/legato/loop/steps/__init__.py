"""What the loop does: open the prompt, get a reply, answer its calls, hand over, read the object, and save."""
