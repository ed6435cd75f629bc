"""What providers take and refuse, whichever way a request reaches them."""
