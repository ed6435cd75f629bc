"""From scores to the list for one model call: permissions, the cap, and recovery from a miss."""
