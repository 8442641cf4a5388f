"""Loading a tokenizer, the engines that run it, and chat templates."""
